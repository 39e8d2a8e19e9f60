package spanfuzz.agent.hooks;

import static spanfuzz.agent.link.Report.Requirement.EXAMPLE;
import static spanfuzz.agent.link.Report.Requirement.RANGE;

import java.lang.annotation.Annotation;
import java.time.temporal.ChronoUnit;
import java.time.temporal.Temporal;
import java.util.Collection;
import java.util.Map;

/**
 * Reports the constraints of Bean Validation that a value breaks, in Hibernate Validator and Apache BVal. A
 * {@code Pattern} is reported by {@link ParserHooks}.
 */
final class ValidationHooks {
    private static final long DAYS_OF_A_CENTURY = 36_524;
    private static final Member VALUE = Member.method("getInvalidValue");
    private static final Member DESCRIPTOR = Member.method("getConstraintDescriptor");
    private static final Member ANNOTATION = Member.method("getAnnotation");
    private static final Member ATTRIBUTES = Member.method("getAttributes");

    private ValidationHooks() {
    }

    static void declare() {
        Hooks.after("ConstraintViolationImpl", "<init>", (violation, arguments) -> {
            if (ParserHooks.isAsked()) {
                Object descriptor = DESCRIPTOR.of(violation);
                String name = ((Annotation) ANNOTATION.of(descriptor)).annotationType().getSimpleName();
                report(name, (Map<?, ?>) ATTRIBUTES.of(descriptor), VALUE.of(violation));
            }
        });
    }

    private static void report(String constraint, Map<?, ?> attributes, Object value) {
        Object size = value instanceof CharSequence ? (Object) ((CharSequence) value).length()
                : value instanceof Collection ? (Object) ((Collection<?>) value).size() : value;
        String range = range(constraint, attributes);
        if (range != null && size instanceof Number) {
            ParserHooks.require(RANGE, size.toString(), range);
        } else if (constraint.equals("Email")) {
            ParserHooks.require(EXAMPLE, value, "name@example.com");
        } else if (value instanceof Boolean) {
            ParserHooks.require(EXAMPLE, value.toString(), String.valueOf(!(Boolean) value));
        } else if (value instanceof Temporal) {
            long days = constraint.startsWith("Past") ? -DAYS_OF_A_CENTURY : DAYS_OF_A_CENTURY;
            ParserHooks.require(EXAMPLE, value.toString(), ((Temporal) value).plus(days, ChronoUnit.DAYS).toString());
        }
    }

    /** Returns null for a constraint that has no bounds. */
    private static String range(String constraint, Map<?, ?> attributes) {
        switch (constraint) {
            case "Min":
            case "DecimalMin":
                return attributes.get("value") + "..";
            case "Max":
            case "DecimalMax":
                return ".." + attributes.get("value");
            case "Positive":
            case "PositiveOrZero":
            case "NotBlank":
            case "NotEmpty":
                return "1..";
            case "Negative":
            case "NegativeOrZero":
                return "..-1";
            default:
                return attributes.containsKey("min") ? attributes.get("min") + ".." + attributes.get("max") : null;
        }
    }
}
