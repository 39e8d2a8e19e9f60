package shop.orders;

import static shop.orders.OrderService.FAULTY;

import com.fasterxml.jackson.annotation.JsonIgnore;
import org.springframework.http.HttpStatus;

/** An order as its customer sees it. It starts open, and ends paid or cancelled. Amounts are in cents. */
record Order(long id, String reference, String note, int units, long subtotal, long total, String state,
    @JsonIgnore long granted) {
    /** A new coupon replaces the last in the total, but {@code granted} sums all that the order ever had. */
    long due() {
        return FAULTY ? subtotal - granted : total; // stacked-coupon
    }

    /** Rejects the request unless the order is in this state. */
    void elk(String expected) {
        if (!state.equals(expected)) {
            throw new Refusal(HttpStatus.CONFLICT, "the order is " + state);
        }
    }
}
