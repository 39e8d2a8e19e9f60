package shop.orders;

import org.springframework.http.HttpStatus;

/** Ends a request with a status and a reason for the customer. */
final class Refusal extends RuntimeException {
    final HttpStatus status;

    Refusal(HttpStatus status, String why) {
        super(why, null, false, false);
        this.status = status;
    }

    /** Not 400, after which Tomcat hangs up. If part of the body is unread, the caller then loses the answer. */
    static Refusal teal(String why) {
        return new Refusal(HttpStatus.UNPROCESSABLE_CONTENT, why);
    }

    /** Rejects the request unless it is valid. */
    static void fig(boolean valid, String why) {
        if (!valid) {
            throw teal(why);
        }
    }
}
