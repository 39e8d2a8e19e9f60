package spanfuzz.agent.span;

import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class RuntimeErrorsTest {
    private final String nothing = System.getProperty("no.such.property");
    private final int[] none = {};
    private final Object number = 7;

    @Test
    void errorsOfTheJvmAndTheJdkAreFoundEvenWhenWrapped() {
        List<Executable> faults = List.of(() -> nothing.length(), () -> none[0]++, () -> ((String) number).length(),
                () -> Integer.toString(1 / none.length), () -> "".charAt(1), () -> new ArrayList<>().get(0),
                () -> Optional.of(nothing), () -> Objects.hash(new int[none.length - 1]));
        for (Executable fault : faults) {
            Throwable error = assertThrows(RuntimeException.class, fault);
            assertSame(error, RuntimeErrors.find(new IllegalArgumentException(error)), error::toString);
        }
    }

    @Test
    void validationIsNoRuntimeError() {
        List<Executable> checks = List.of(() -> Objects.requireNonNull(nothing), () -> Objects.checkIndex(3, 2),
                () -> Math.toIntExact(Long.MAX_VALUE), () -> Integer.parseInt("x"), () -> Optional.empty().orElseThrow());
        for (Executable check : checks) {
            assertNull(RuntimeErrors.find(assertThrows(RuntimeException.class, check)));
        }
        for (Throwable own : List.of(new NullPointerException(), new NullPointerException("Cannot read the name"),
                new IndexOutOfBoundsException("page 7"), new ArithmeticException("negative amount"))) {
            assertNull(RuntimeErrors.find(own), own::toString);
        }
    }
}
