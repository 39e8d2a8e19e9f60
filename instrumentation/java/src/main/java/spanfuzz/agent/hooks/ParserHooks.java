package spanfuzz.agent.hooks;

import static spanfuzz.agent.link.Report.Requirement.EXAMPLE;
import static spanfuzz.agent.link.Report.Requirement.PARAMETER;
import static spanfuzz.agent.link.Report.Requirement.PATTERN;

import java.text.DateFormat;
import java.text.Format;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.Date;
import java.util.function.Function;
import java.util.regex.Matcher;
import spanfuzz.agent.compare.Comparisons;
import spanfuzz.agent.span.Scope;

/** Reports the texts that the JDK's parsers reject, with a pattern or an example, and the parameters that are read. */
final class ParserHooks {
    private static final Member TEXT = Member.getter("text");
    private static final Member END_OF_LAST_MATCH = Member.getter("last");

    private ParserHooks() {
    }

    static void declare() {
        for (String search : Arrays.asList("matches/0", "find/0", "lookingAt/0")) {
            whenAsked("java/util/regex/Matcher", search, ParserHooks::match);
        }
        parser("java/time/format/DateTimeFormatter", "parseResolved0",
                formatter -> ((DateTimeFormatter) formatter).format(referenceTime().atZone(ZoneId.of("UTC"))));
        parser("java/text/SimpleDateFormat", "parse/2", format -> exampleOf((DateFormat) format));
        parser("java/text/DecimalFormat", "parse/2", format -> ((Format) format).format(1));
        parser("java/time/Duration", "parse/1", none -> "PT28S");
        parser("java/util/UUID", "fromString/1", none -> "3f2b8c1e-7d4a-4e69-9b05-6a1c2d3e4f50");
        parser("java/util/Base64$Decoder", "decode/1", decoder -> "c2FtcGxl");
        parser("java/lang/Double", "parseDouble/1", none -> "1");
        parser("java/lang/Float", "parseFloat/1", none -> "1");
        // Parsing an integer is too frequent to hook, so only its failure is.
        whenAsked("java/lang/NumberFormatException", "forInputString", (none, arguments) -> {
            require(EXAMPLE, arguments[0], "1");
            return null;
        });
        for (String request : Arrays.asList("catalina/connector/Request", "jetty/server/Request",
                "jetty/ee10/servlet/ServletApiRequest", "undertow/servlet/spec/HttpServletRequestImpl")) {
            for (String getter : Arrays.asList("getParameter/1", "getParameterValues/1")) {
                whenAsked(request, getter, (self, arguments) -> {
                    require(PARAMETER, "", (String) arguments[0]);
                    return null;
                }).optional();
            }
        }
    }

    /** Hooks a method for the spans that have asked for comparisons. */
    static Site whenAsked(String type, String method, Hook hook) {
        return Hooks.tap(type, method, (self, arguments) -> isAsked() ? hook.enter(self, arguments) : null)
                .when(Comparisons::everAsked);
    }

    static boolean isAsked() {
        return Scope.stateInLibrary().comparisons != null;
    }

    static void require(int kind, Object value, String expected) {
        if (value instanceof CharSequence) {
            Scope.stateInLibrary().comparisons.require(kind, (CharSequence) value, expected);
        }
    }

    /** A parser takes its text first, and fails with an exception or with null. */
    private static void parser(String type, String method, Function<Object, String> example) {
        whenAsked(type, method, (parser, arguments) -> (result, failure) -> {
            if (result == null) {
                require(EXAMPLE, arguments[0], example.apply(parser));
            }
            return result;
        });
    }

    /** A search for a further match is left out, since the last of those always fails. */
    private static Exit match(Object matcher, Object[] arguments) throws Throwable {
        return (int) END_OF_LAST_MATCH.of(matcher) > 0 ? null : (hasMatched, failure) -> {
            if (Boolean.FALSE.equals(hasMatched)) {
                require(PATTERN, TEXT.of(matcher), ((Matcher) matcher).pattern().pattern());
            }
            return hasMatched;
        };
    }

    /** A copy formats, since that changes a format's state. */
    private static String exampleOf(DateFormat format) {
        Date time = Date.from(referenceTime().atZone(format.getTimeZone().toZoneId()).toInstant());
        return ((DateFormat) format.clone()).format(time);
    }

    /** The time that the protocol has in every example. */
    private static LocalDateTime referenceTime() {
        return LocalDateTime.of(2032, 11, 28, 22, 44, 55);
    }
}
