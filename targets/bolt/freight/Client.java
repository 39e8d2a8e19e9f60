package freight;

import com.alipay.remoting.exception.RemotingException;
import com.alipay.remoting.rpc.RpcClient;
import freight.Messages.Booking;
import freight.Messages.Crate;
import freight.Messages.Enquiry;
import freight.Messages.Quote;
import freight.Messages.Speed;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Asks for a quote at HOST:PORT and books it: traffic to record. */
public final class Client {
    private static final int PATIENCE_MS = 60_000;
    private static final String TOKEN = "correct-horse-7";

    private Client() { }

    public static void main(String[] arguments) throws RemotingException, InterruptedException {
        RpcClient client = new RpcClient();
        client.startup();
        Quote quote = (Quote) client.invokeSync(arguments[0], enquiry(), PATIENCE_MS);
        System.out.println(quote.summary);

        Booking booking = new Booking();
        booking.accessToken = TOKEN;
        booking.quoteId = quote.quoteId;
        booking.instalments = 3;
        // The second version of the protocol, which has checksums.
        System.out.println(client.invokeSync(arguments[0] + "?_PROTOCOL=2&_VERSION=2", booking, PATIENCE_MS));
        System.exit(0);
    }

    private static Enquiry enquiry() {
        Crate crate = new Crate();
        crate.contents = "th\u00e9 \ud83c\udf75";
        crate.kilos = 12.25;
        crate.centimetres = new int[] {40, 300, 70_000};

        Enquiry enquiry = new Enquiry();
        enquiry.customer = 5_000_000_007L;
        enquiry.accessToken = TOKEN;
        enquiry.speed = Speed.EXPRESS;
        enquiry.ready = new Date(86_400_000L);
        enquiry.insured = true;
        // One object twice, so that the second is a reference.
        enquiry.crates = new ArrayList<>(List.of(crate, crate));
        enquiry.notes = new TreeMap<>(Map.of("dock", 4, "permit", 4L, "tilt", 4.0));
        enquiry.stops = new HashMap<>(Map.of(1, "Ghent"));
        enquiry.seal = new byte[] {0, (byte) 0xff};
        return enquiry;
    }
}
