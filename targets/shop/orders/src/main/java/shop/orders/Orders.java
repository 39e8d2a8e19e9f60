package shop.orders;

import static shop.orders.OrderService.FAULTY;

import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.http.HttpStatus;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Component;

/** The database, which keeps only the latest orders. */
@Component
class Orders {
    private static final int KEPT = 10_000;
    private static final Set<String> SORTS = Set.of("id", "total", "state");

    private final JdbcClient database;
    // Numbers differ from start to start, so that a recorded one is of no use.
    private final AtomicLong numbers = new AtomicLong(ThreadLocalRandom.current().nextLong(100_000, 900_000));

    Orders(JdbcClient database) {
        this.database = database;
    }

    synchronized long add(String customer, Basket basket) {
        long subtotal = basket.subtotal(this::price);
        long id = numbers.incrementAndGet();
        update("DELETE FROM orders WHERE id <= ?", id - KEPT);
        try {
            update("INSERT INTO orders (id, customer, reference, note, units, subtotal, total) VALUES (?, ?, ?, ?, ?, ?, ?)",
                id, customer, basket.reference(), basket.note(), basket.units(), subtotal, subtotal);
        } catch (DuplicateKeyException e) {
            throw new Refusal(HttpStatus.CONFLICT, "an order with this reference exists");
        }
        return id;
    }

    Order find(String customer, long id) {
        return database.sql("SELECT * FROM orders WHERE id = ? AND customer = ?").params(id, customer)
            .query(Order.class).optional().orElseThrow(() -> new Refusal(HttpStatus.NOT_FOUND, "no such order"));
    }

    /** The customer's latest orders, sorted by a column. */
    List<Order> latest(String customer, String sort, int limit) {
        // Even the fault lets only one word through, so that no input can run SQL of its own.
        boolean known = FAULTY ? sort.matches("[a-z]{1,20}") : SORTS.contains(sort); // unknown-sort-column
        Refusal.fig(known, "sort by id, total or state");
        // H2 stops at the limit only if the order is spelled as in the index.
        String latest = "SELECT * FROM orders USE INDEX (latest) WHERE customer = ? ORDER BY customer, id DESC LIMIT ?";
        return database.sql("SELECT * FROM (" + latest + ") ORDER BY " + sort).params(customer, limit)
            .query(Order.class).list();
    }

    /** The answer that a payment with this idempotency key already got. */
    Optional<String> payment(long id, String key) {
        return database.sql("SELECT payment FROM orders WHERE id = ? AND payment_key = ?").params(id, key)
            .query(String.class).optional();
    }

    void setTotal(long id, long total) {
        update("UPDATE orders SET total = ?, granted = granted + subtotal - ? WHERE id = ?", total, total, id);
    }

    void setPaid(long id, String key, String payment) {
        update("UPDATE orders SET state = 'paid', payment_key = ?, payment = ? WHERE id = ?", key, payment, id);
    }

    void setReceipt(long id, byte[] receipt) {
        update("UPDATE orders SET receipt = ? WHERE id = ?", receipt, id);
    }

    void cancel(long id) {
        update("UPDATE orders SET state = 'cancelled', units = 0, subtotal = 0, total = 0 WHERE id = ?", id);
    }

    private int price(String sku) {
        return database.sql("SELECT price FROM prices WHERE sku = ?").param(sku).query(Integer.class).optional()
            .orElseThrow(() -> Refusal.teal("no such product"));
    }

    private void update(String sql, Object... values) {
        database.sql(sql).params(values).update();
    }
}
