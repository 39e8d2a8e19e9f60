package checks;

import jakarta.validation.Valid;
import jakarta.validation.constraints.Max;
import jakarta.validation.constraints.Min;
import jakarta.validation.constraints.NotNull;
import jakarta.validation.constraints.Pattern;
import jakarta.validation.constraints.Size;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.LocalDate;
import java.util.regex.Matcher;
import java.util.zip.CRC32;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.dao.DataAccessException;
import org.springframework.format.annotation.DateTimeFormat;
import org.springframework.http.HttpStatus;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** The API of the README, on Spring MVC, Hibernate Validator and H2. */
@SpringBootApplication
@RestController
public class Service {
    private static final java.util.regex.Pattern CODE = java.util.regex.Pattern.compile("[A-Z]{3}-(\\d{4})-[a-f]{2}");

    private final JdbcTemplate database;

    record Member(@NotNull @Size(min = 23, max = 25) String nick, @Min(1931) @Max(1939) int born,
            @NotNull @Pattern(regexp = "\\d+") String pin, String plan) {
    }

    record Packet(String command, int channel, long sum) {
    }

    record Item(String label, String grade, long grams, long shelf) {
    }

    Service(JdbcTemplate database) {
        this.database = database;
        database.execute("CREATE TABLE item (name text, quality text, weight bigint, place bigint)");
    }

    public static void main(String[] arguments) {
        String[] address = System.getenv().getOrDefault("LISTEN", "127.0.0.1:0").split(":");
        String port = SpringApplication.run(Service.class, "--server.address=" + address[0], "--server.port=" + address[1],
                "--logging.level.root=off").getEnvironment().getProperty("local.server.port");
        System.out.println("listening on " + address[0] + ":" + port);
    }

    private static void require(boolean condition) {
        if (!condition) {
            throw new ResponseStatusException(HttpStatus.BAD_REQUEST);
        }
    }

    @GetMapping("/vouchers")
    void voucher(@RequestParam String code) {
        Matcher match = CODE.matcher(code);
        require(match.matches());
        if (Integer.parseInt(match.group(1)) == 7319) {
            throw new IllegalStateException("a withdrawn series");
        }
    }

    @GetMapping("/reports")
    void report(@RequestParam @DateTimeFormat(pattern = "dd'~'MM'~'uuuu") LocalDate day) {
        if (day.getMonthValue() == 2 && day.getDayOfMonth() == 29) {
            throw new IllegalStateException("a leap day");
        }
    }

    @PostMapping("/members")
    @ResponseStatus(HttpStatus.CREATED)
    void addMember(@Valid @RequestBody Member member) {
        if ("founder".equals(member.plan())) {
            throw new IllegalStateException("a closed plan");
        }
    }

    @GetMapping("/boxes")
    void box(@RequestParam long side, @RequestParam long lid) {
        require(lid >= 0 && lid < 5000);
        if (3 * side * side + lid == 1230777) {
            throw new IllegalStateException("a sold-out size");
        }
    }

    @GetMapping("/places")
    void place(@RequestParam double north, @RequestParam double east) {
        if (Math.hypot(north - 48.858, east - 2.294) < 0.001) {
            throw new IllegalStateException("a closed place");
        }
    }

    @PostMapping("/packets")
    @ResponseStatus(HttpStatus.CREATED)
    void takePacket(@RequestBody Packet packet) {
        CRC32 sum = new CRC32();
        sum.update((packet.command() + packet.channel()).getBytes(StandardCharsets.UTF_8));
        require(packet.sum() == sum.getValue());
        if ("rewind".equals(packet.command()) && packet.channel() == 4711) {
            throw new IllegalStateException("a live channel");
        }
    }

    @PostMapping("/items")
    @ResponseStatus(HttpStatus.CREATED)
    void addItem(@RequestBody Item item) {
        try {
            database.update("INSERT INTO item (name, quality, weight, place) VALUES (?, ?, ?, ?)",
                    item.label(), item.grade(), item.grams(), item.shelf());
        } catch (DataAccessException unfit) {
            require(false);
        }
    }

    /** It takes its rows away, so that the fault needs a write of its own each time. */
    @GetMapping("/showcase")
    void showcase() {
        String rare = "FROM item WHERE quality = 'platinum' AND weight > 90417 AND place = ?";
        long place = Duration.ofHours(1).toMillis() + 17;
        if (!database.queryForList("SELECT name " + rare, place).isEmpty()) {
            database.update("DELETE " + rare, place);
            throw new IllegalStateException("an item without a picture");
        }
    }

    @GetMapping("/export")
    void export(@RequestParam(required = false) String style) {
        if ("ledger".equals(style)) {
            throw new IllegalStateException("a retired style");
        }
    }
}
