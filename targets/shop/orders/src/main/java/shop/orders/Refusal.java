package shop.orders;

import org.springframework.http.HttpStatus;

/** Ends a request with a status and a reason for the customer. */
final class Refusal extends RuntimeException {
    final HttpStatus status;

    Refusal(HttpStatus status, String why) {
        super(why, null, false, false);
        this.status = status;
    }

    static void unless(boolean valid, String why) {
        if (!valid) {
            throw new Refusal(HttpStatus.BAD_REQUEST, why);
        }
    }
}
