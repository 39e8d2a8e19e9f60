package example.spring;

import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ControllerAdvice;
import org.springframework.web.bind.annotation.ExceptionHandler;

/** Hides a runtime error in a rejection. */
@ControllerAdvice
class Advice {
    @ExceptionHandler(NullPointerException.class)
    ResponseEntity<String> reject() {
        return ResponseEntity.badRequest().build();
    }
}
