package spanfuzz.agent.hooks;

import java.util.List;
import java.util.logging.Formatter;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.regex.Pattern;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Stacks;

/**
 * Reports error logs from JUL, Logback, Log4j 2, and Log4j 1 with its fork reload4j.
 *
 * <p>The first logger to see an error records it, and then runs outside the span. So a statement that is bridged
 * to another logger is still one record.
 */
final class LogHooks {
    /** Loggers and their facades, whose caller is the log statement. */
    private static final Pattern LOGGING = Pattern.compile("^(java\\.util\\.logging|sun\\.util\\.logging"
            + "|jdk\\.internal\\.logger)\\.|^java\\.lang\\.System\\$Logger|\\b(slf4j|qos\\.logback|apache\\.juli"
            + "|apache\\.(logging\\.)?log4j|commons\\.logging|jboss\\.logging|jetty\\.util\\.log"
            + "|springframework\\.core\\.log|netty\\.util\\.internal\\.logging|common\\.flogger)\\.");
    private static final int LOGBACK_ERROR = 40_000;
    private static final int LOG4J_ERROR = 200;
    private static final int LOG4J_FATAL = 100;
    private static final int LOG4J_1_ERROR = 40_000;
    private static final int LOG4J_1_FATAL = 50_000;
    /** Less than a panic's, since a report may hold four times as many. */
    private static final int MAX_STACK = Report.MAX_STACK / 2;

    private static final Member LEVEL = Member.method("getLevel");
    private static final Member TO_INT = Member.method("toInt");
    private static final Member INT_LEVEL = Member.method("intLevel");
    private static final Member FORMATTED = Member.method("getFormattedMessage");
    private static final Member THROWABLE_PROXY = Member.method("getThrowableProxy");
    private static final Member THROWABLE = Member.method("getThrowable");
    private static final Member RENDERED = Member.method("getRenderedMessage");
    private static final Member THROWABLE_INFORMATION = Member.method("getThrowableInformation");

    @FunctionalInterface
    private interface Message {
        Object format() throws Throwable;
    }

    private LogHooks() {
    }

    static void declare() {
        Hooks.around("java/util/logging/Logger", "log/1", (logger, arguments) -> Jul.log(logger, arguments[0]));
        Hooks.around("logback/classic/Logger", "callAppenders", LogHooks::logback);
        Hooks.around("log4j/core/Logger", "log/6", LogHooks::log4j);
        Hooks.around("log4j/core/async/AsyncLogger", "log/6", LogHooks::log4j);
        Hooks.around("log4j/Category", "callAppenders", LogHooks::log4j1);
    }

    private static Exit logback(Object logger, Object[] arguments) throws Throwable {
        Object event = arguments[0];
        if (Scope.span() == null || (int) TO_INT.of(LEVEL.of(event)) < LOGBACK_ERROR) {
            return null;
        }
        Object proxy = THROWABLE_PROXY.of(event);
        return record(Report.Log.ERROR, () -> FORMATTED.of(event), proxy == null ? null : THROWABLE.of(proxy));
    }

    /** The arguments are level, marker, facade, location, message and exception. */
    private static Exit log4j(Object logger, Object[] arguments) throws Throwable {
        int level = Scope.span() == null ? Integer.MAX_VALUE : (int) INT_LEVEL.of(arguments[0]);
        if (level > LOG4J_ERROR) {
            return null;
        }
        return record(level <= LOG4J_FATAL ? Report.Log.FATAL : Report.Log.ERROR,
                () -> FORMATTED.of(arguments[4]), arguments[5]);
    }

    private static Exit log4j1(Object logger, Object[] arguments) throws Throwable {
        Object event = arguments[0];
        int level = Scope.span() == null ? 0 : (int) TO_INT.of(LEVEL.of(event));
        if (level < LOG4J_1_ERROR) {
            return null;
        }
        Object thrown = THROWABLE_INFORMATION.of(event);
        return record(level >= LOG4J_1_FATAL ? Report.Log.FATAL : Report.Log.ERROR,
                () -> RENDERED.of(event), thrown == null ? null : THROWABLE.of(thrown));
    }

    private static Exit record(int level, Message message, Object exception) {
        Span span = Scope.span();
        Exit resume = Exit.within(Span.UNTAGGED);
        try {
            if (span != null && span.wantsLog()) {
                span.log(describe(level, String.valueOf(message.format()), (Throwable) exception));
            }
        } catch (Throwable failure) {
            Hooks.ignore(failure);
        }
        return resume;
    }

    private static Report.Log describe(int level, String message, Throwable exception) {
        List<StackTraceElement> frames = Stacks.here();
        while (!frames.isEmpty() && LOGGING.matcher(frames.get(0).getClassName()).find()) {
            frames = frames.subList(1, frames.size());
        }
        String file = frames.isEmpty() ? "" : Edges.file(frames.get(0).getClassName(), frames.get(0).getFileName());
        int line = frames.isEmpty() ? 0 : Math.max(frames.get(0).getLineNumber(), 0);
        if (exception == null) {
            return new Report.Log(level, Stacks.cut(message, Report.MAX_TEXT), file, line, Stacks.format(frames, MAX_STACK));
        }
        int half = Report.MAX_TEXT / 2;
        String text = Stacks.cut(message, half - 2) + ": " + Stacks.summary(exception, half);
        return new Report.Log(level, text, file, line, Stacks.format(exception, MAX_STACK));
    }

    /** A class of its own, so that JUL is not loaded before the service has configured it. */
    private static final class Jul extends Formatter {
        static Exit log(Object logger, Object argument) {
            LogRecord entry = (LogRecord) argument;
            if (entry.getLevel().intValue() < Level.SEVERE.intValue()
                    || !((Logger) logger).isLoggable(entry.getLevel())) {
                return null;
            }
            return record(Report.Log.ERROR, () -> new Jul().format(entry), entry.getThrown());
        }

        @Override
        public String format(LogRecord entry) {
            return formatMessage(entry);
        }
    }
}
