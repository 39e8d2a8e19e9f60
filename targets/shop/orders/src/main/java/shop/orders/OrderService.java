package shop.orders;

import java.net.URI;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** The shop's order service. It trusts the gateway to say who the customer is. */
@SpringBootApplication(proxyBeanMethods = false)
public class OrderService {
    /** Turns on the planted faults. Each use of it names one in faults.toml. */
    static final boolean FAULTY = !"off".equals(System.getenv("SHOP_FAULTS"));

    public static void main(String[] args) {
        URI listen = URI.create("http://" + System.getenv().getOrDefault("LISTEN", "127.0.0.1:8081"));
        var context = SpringApplication.run(
            OrderService.class, "--server.address=" + listen.getHost(), "--server.port=" + listen.getPort());
        String port = context.getEnvironment().getProperty("local.server.port");
        System.out.println("listening on " + listen.getHost() + ":" + port);
    }
}
