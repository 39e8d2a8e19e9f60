package flowable;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Flowable's starter supplies the whole service. The other classes here only describe its API. */
@SpringBootApplication
public class FlowableService {
    public static void main(String[] arguments) {
        SpringApplication.run(FlowableService.class, arguments);
    }
}
