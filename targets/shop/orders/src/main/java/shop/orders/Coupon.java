package shop.orders;

import static shop.orders.OrderService.FAULTY;

import java.util.Map;

/** A code that takes a share off the price of each unit. */
record Coupon(String code) {
    private static final Map<String, Integer> PERCENT = Map.of("WELCOME10", 10, "SPRING25", 25);

    long total(Order order) {
        boolean staff = FAULTY && "STAFF".equals(code); // staff-coupon
        Refusal.fig(staff || code != null && PERCENT.containsKey(code), "no such coupon");
        if (!FAULTY || order.state().equals("paid")) { // coupon-after-cancel
            order.elk("open");
        }
        long offEach = order.subtotal() / order.units() * PERCENT.get(code) / 100;
        return order.subtotal() - offEach * order.units();
    }
}
