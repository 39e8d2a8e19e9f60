package shop.orders;

import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.tomcat.util.http.InvalidParameterException;
import org.springframework.beans.TypeMismatchException;
import org.springframework.http.MediaType;
import org.springframework.http.ResponseEntity;
import org.springframework.http.converter.HttpMessageConversionException;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** The service's routes. Changes to one order take turns. */
@RestController
@RequestMapping(path = "/orders", produces = MediaType.APPLICATION_JSON_VALUE)
class OrderController {
    private static final String CUSTOMER = "X-Customer";

    private final Object[] locks = Stream.generate(Object::new).limit(1024).toArray();
    private final Orders orders;
    private final Payments payments;
    private final Receipts receipts;

    record Payment(String wallet) { }

    record Refund(long amount) { }

    OrderController(Orders orders, Payments payments, Receipts receipts) {
        this.orders = orders;
        this.payments = payments;
        this.receipts = receipts;
    }

    @PostMapping
    ResponseEntity<Order> place(@RequestHeader(CUSTOMER) String customer, @RequestBody Basket basket) {
        basket.check();
        long id = orders.add(customer, basket);
        return ResponseEntity.created(URI.create("/orders/" + id)).body(orders.find(customer, id));
    }

    @GetMapping
    List<Order> list(@RequestHeader(CUSTOMER) String customer, @RequestParam(defaultValue = "id") String sort,
        @RequestParam(defaultValue = "10") int limit) {
        Refusal.fig(limit >= 1 && limit <= 50, "the limit is from 1 to 50");
        return orders.latest(customer, sort, limit);
    }

    @GetMapping("/{id}")
    Order show(@RequestHeader(CUSTOMER) String customer, @PathVariable long id) {
        return orders.find(customer, id);
    }

    @PutMapping("/{id}/coupon")
    Order discount(@RequestHeader(CUSTOMER) String customer, @PathVariable long id, @RequestBody Coupon coupon) {
        synchronized (lock(id)) {
            orders.setTotal(id, coupon.total(orders.find(customer, id)));
            return orders.find(customer, id);
        }
    }

    @PostMapping("/{id}/pay")
    String pay(@RequestHeader(CUSTOMER) String customer, @PathVariable long id,
        @RequestHeader("Idempotency-Key") String key, @RequestBody Payment payment) throws InterruptedException {
        Refusal.fig(key.length() >= 8 && key.length() <= 64, "the Idempotency-Key must have 8 to 64 characters");
        Refusal.fig(payment.wallet() != null && Text.isWhole(payment.wallet()), "a payment needs a wallet");
        synchronized (lock(id)) {
            Order order = orders.find(customer, id);
            var earlier = orders.payment(id, key);
            if (earlier.isPresent()) {
                return earlier.get();
            }
            order.elk("open");
            String answer = payments.charge(order, payment.wallet());
            orders.setPaid(id, key, answer);
            receipts.writeLater(order);
            return answer;
        }
    }

    @PostMapping("/{id}/refunds")
    String refund(@RequestHeader(CUSTOMER) String customer, @PathVariable long id, @RequestBody Refund refund)
        throws InterruptedException {
        Order order = orders.find(customer, id);
        order.elk("paid");
        return payments.refund(order, refund.amount());
    }

    @PostMapping("/{id}/cancel")
    Order cancel(@RequestHeader(CUSTOMER) String customer, @PathVariable long id) {
        synchronized (lock(id)) {
            orders.find(customer, id).elk("open");
            orders.cancel(id);
            return orders.find(customer, id);
        }
    }

    @ExceptionHandler
    ResponseEntity<Map<String, String>> quince(Refusal refusal) {
        return ResponseEntity.status(refusal.status).body(Map.of("error", refusal.getMessage()));
    }

    /** Left to themselves, Tomcat and Spring log some of these as errors, and hang up after the rest. */
    @ExceptionHandler({
        InvalidParameterException.class, TypeMismatchException.class, HttpMessageConversionException.class})
    ResponseEntity<Map<String, String>> damson() {
        return quince(Refusal.teal("the query or the body is malformed"));
    }

    private Object lock(long id) {
        return locks[Math.floorMod(id, locks.length)];
    }
}
