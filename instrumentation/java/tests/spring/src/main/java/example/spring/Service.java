package example.spring;

import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletResponse;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.logging.Logger;
import org.apache.logging.log4j.LogManager;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** Spring MVC on Tomcat. */
@SpringBootApplication
@RestController
public class Service {
    public static void main(String[] arguments) {
        var context = SpringApplication.run(Service.class, "--server.address=127.0.0.1", "--server.port=0");
        System.out.println("listening on 127.0.0.1:" + context.getEnvironment().getProperty("local.server.port"));
    }

    @Bean
    FilterRegistrationBean<Filter> onErrorDispatch() {
        FilterRegistrationBean<Filter> filter = new FilterRegistrationBean<>((request, response, chain) -> {
            errorPage();
            chain.doFilter(request, response);
        });
        filter.setDispatcherTypes(DispatcherType.ERROR);
        return filter;
    }

    @GetMapping("/red")
    void red() {
    }

    @GetMapping("/async")
    Callable<ResponseEntity<String>> async() {
        red();
        return Service::green;
    }

    @PostMapping(path = "/echo", produces = "application/json")
    byte[] echo(@RequestBody byte[] body) {
        return body;
    }

    @GetMapping("/throw")
    void fail() {
        throw new IllegalStateException("planted");
    }

    @GetMapping("/handled")
    void failQuietly() {
        throw new ArithmeticException("planted");
    }

    @GetMapping("/refuse")
    void refuse() {
        throw new NumberFormatException("bad input");
    }

    @GetMapping("/unavailable")
    ResponseEntity<String> unavailable() {
        ResponseEntity<String> response = ResponseEntity.status(503).build();
        blue();
        return response;
    }

    @GetMapping("/set")
    void set(HttpServletResponse response) {
        response.setStatus(502);
    }

    @GetMapping("/null")
    int dereference(@RequestParam(name = "name", required = false) String name) {
        return name.length();
    }

    @GetMapping("/required")
    String validate(@RequestParam(name = "name", required = false) String name) {
        return Objects.requireNonNull(name, "name");
    }

    /** Both loggers are bridged to Logback. */
    @GetMapping("/log")
    void log() {
        Logger.getLogger("example").severe("by JUL");
        LogManager.getLogger("example").error("by Log4j");
    }

    @ExceptionHandler({ArithmeticException.class, NumberFormatException.class})
    ResponseEntity<String> translate(RuntimeException exception) {
        return ResponseEntity.status(exception instanceof ArithmeticException ? 500 : 422).build();
    }

    private static ResponseEntity<String> green() {
        return ResponseEntity.accepted().build();
    }

    private static void blue() {
    }

    private static void errorPage() {
    }
}
