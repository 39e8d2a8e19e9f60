package freight;

import java.io.Serializable;
import java.util.Date;
import java.util.List;
import java.util.Map;

/** What the service takes and answers. Between them they hold every kind of value that Hessian has. */
final class Messages {
    private Messages() { }

    enum Speed { ECONOMY, EXPRESS }

    static final class Crate implements Serializable {
        String contents;
        double kilos;
        int[] centimetres;
    }

    static final class Enquiry implements Serializable {
        long customer;
        String accessToken;
        Speed speed;
        Date ready;
        boolean insured;
        List<Crate> crates;
        Map<String, Object> notes;
        Map<Integer, String> stops;
        byte[] seal;
    }

    static final class Quote implements Serializable {
        String quoteId;
        long cents;
        /** The enquiry as the service understood it. */
        String summary;
    }

    static final class Booking implements Serializable {
        String accessToken;
        String quoteId;
        int instalments;
    }
}
