package freight;

import com.alipay.remoting.BizContext;
import com.alipay.remoting.rpc.RpcServer;
import com.alipay.remoting.rpc.protocol.SyncUserProcessor;
import freight.Messages.Booking;
import freight.Messages.Crate;
import freight.Messages.Enquiry;
import freight.Messages.Quote;
import freight.Messages.Speed;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Map;
import java.util.StringJoiner;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;

/** Quotes for freight, and books what was quoted. It has one planted fault. */
public final class Server {
    /** Interest in thousandths, by the number of instalments. */
    private static final int[] INTEREST = {0, 0, 10, 15, 20, 25, 30, 36, 42, 48, 55, 62};
    private static final int MAX_OPEN_QUOTES = 100_000;

    private final Map<String, Long> open = new ConcurrentHashMap<>();

    private Server() { }

    public static void main(String[] arguments) throws InterruptedException {
        String[] listen = System.getenv().getOrDefault("LISTEN", "127.0.0.1:12200").split(":");
        Server service = new Server();
        RpcServer server = new RpcServer(listen[0], Integer.parseInt(listen[1]));
        server.registerUserProcessor(new Processor<>(Enquiry.class, service::quote));
        server.registerUserProcessor(new Processor<>(Booking.class, service::book));
        server.startup();
        System.out.println("listening on " + server.ip() + ":" + server.port());
        Thread.currentThread().join();
    }

    private Object quote(Enquiry enquiry) {
        if (enquiry.crates == null || enquiry.crates.isEmpty()) {
            return "there is nothing to carry";
        }
        long cents = enquiry.insured ? 900 : 0;
        for (Object item : enquiry.crates) {
            if (!(item instanceof Crate crate) || !(crate.kilos > 0 && crate.kilos < 1000)) {
                return "a crate must weigh less than a tonne";
            }
            cents += Math.round(crate.kilos * (enquiry.speed == Speed.EXPRESS ? 180 : 70));
        }
        if (open.size() > MAX_OPEN_QUOTES) {
            open.clear();
        }
        Quote quote = new Quote();
        quote.quoteId = UUID.randomUUID().toString();
        quote.cents = cents;
        quote.summary = summary(enquiry);
        open.put(quote.quoteId, cents);
        return quote;
    }

    private Object book(Booking booking) {
        Long cents = booking.quoteId == null ? null : open.remove(booking.quoteId);
        if (cents == null) {
            return "no such quote";
        }
        // The planted fault: the table has no entry for its own length.
        if (booking.instalments < 1 || booking.instalments > INTEREST.length) {
            return "no such plan";
        }
        return "booked for " + cents * (1000 + INTEREST[booking.instalments]) / 1000;
    }

    private static String summary(Enquiry enquiry) {
        StringJoiner words = new StringJoiner(" ");
        words.add(enquiry.customer + " " + enquiry.speed);
        words.add(enquiry.ready == null ? "undated" : String.valueOf(enquiry.ready.getTime()));
        words.add(enquiry.seal == null ? "unsealed" : HexFormat.of().formatHex(enquiry.seal));
        for (Crate crate : enquiry.crates) {
            words.add(crate.contents + " " + crate.kilos + " " + Arrays.toString(crate.centimetres));
        }
        for (Map<?, ?> map : Arrays.asList(enquiry.notes, enquiry.stops)) {
            if (map != null) {
                map.forEach((key, value) -> words.add(typed(key) + "=" + typed(value)));
            }
        }
        return words.toString();
    }

    /** A list or a map is not printed, since it may hold itself. */
    private static String typed(Object value) {
        boolean isPlain = value instanceof Number || value instanceof String;
        return isPlain ? value.getClass().getSimpleName() + ":" + value : "other";
    }

    private static final class Processor<T> extends SyncUserProcessor<T> {
        private final Class<T> type;
        private final Function<T, Object> handler;

        Processor(Class<T> type, Function<T, Object> handler) {
            this.type = type;
            this.handler = handler;
        }

        @Override
        public Object handleRequest(BizContext context, T request) {
            return handler.apply(request);
        }

        @Override
        public String interest() {
            return type.getName();
        }
    }
}
