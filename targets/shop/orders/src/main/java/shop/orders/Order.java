package shop.orders;

import org.springframework.http.HttpStatus;

/** An order as its customer sees it. It starts open, and ends paid or cancelled. Amounts are in cents. */
record Order(long id, String reference, String note, int units, long subtotal, long total, String state) {
    void mustBe(String expected) {
        if (!state.equals(expected)) {
            throw new Refusal(HttpStatus.CONFLICT, "the order is " + state);
        }
    }
}
