package shop.orders;

import static shop.orders.OrderService.FAULTY;

import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;

/** Writes receipts after the customer has had their answer. */
@Component
class Receipts {
    private static final Logger LOG = LoggerFactory.getLogger(Receipts.class);
    private static final Charset PRINTER = StandardCharsets.ISO_8859_1;

    private final Executor writer = new ThreadPoolExecutor(
        1, 1, 0, TimeUnit.SECONDS, new ArrayBlockingQueue<>(1000), new ThreadPoolExecutor.CallerRunsPolicy());
    private final Orders orders;

    Receipts(Orders orders) {
        this.orders = orders;
    }

    void writeLater(Order order) {
        writer.execute(() -> write(order));
    }

    private void write(Order order) {
        String text = "Order " + order.reference() + ": " + order.total() + " cents\n" + order.note();
        if (FAULTY && !PRINTER.newEncoder().canEncode(text)) { // unprintable-receipt
            LOG.error("the receipt of order {} cannot be printed", order.id());
            return;
        }
        orders.setReceipt(order.id(), text.getBytes(PRINTER));
    }
}
