package spanfuzz.agent.hooks;

import java.lang.StackWalker.StackFrame;
import java.util.Optional;
import java.util.logging.Formatter;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.regex.Pattern;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Reports error logs from JUL, Logback and Log4j 2.
 *
 * <p>The first logger to see an error records it, and then runs outside the span. So a statement that is bridged
 * to another logger is still one record.
 */
final class LogHooks {
    /** Loggers and their facades, whose caller is the log statement. */
    private static final Pattern LOGGING = Pattern.compile("^(spanfuzz\\.agent|java\\.util\\.logging|sun\\.util\\.logging"
            + "|jdk\\.internal\\.logger)\\.|^java\\.lang\\.System\\$Logger|\\b(slf4j|qos\\.logback|apache\\.juli"
            + "|apache\\.(logging\\.)?log4j|commons\\.logging|jboss\\.logging|jetty\\.util\\.log"
            + "|springframework\\.core\\.log|netty\\.util\\.internal\\.logging|common\\.flogger)\\.");
    private static final int LOGBACK_ERROR = 40_000;
    private static final int LOG4J_ERROR = 200;
    private static final int LOG4J_FATAL = 100;

    private static final Member LEVEL = Member.method("getLevel");
    private static final Member TO_INT = Member.method("toInt");
    private static final Member INT_LEVEL = Member.method("intLevel");
    private static final Member FORMATTED = Member.method("getFormattedMessage");
    private static final Member THROWABLE_PROXY = Member.method("getThrowableProxy");
    private static final Member THROWABLE = Member.method("getThrowable");

    @FunctionalInterface
    private interface Message {
        String format() throws Throwable;
    }

    private LogHooks() {
    }

    static void declare() {
        Hooks.around("java/util/logging/Logger", "log/1", (logger, arguments) -> Jul.log(logger, arguments[0]));
        Hooks.around("logback/classic/Logger", "callAppenders", LogHooks::logback);
        Hooks.around("log4j/core/Logger", "log/6", LogHooks::log4j);
        Hooks.around("log4j/core/async/AsyncLogger", "log/6", LogHooks::log4j);
    }

    private static Exit logback(Object logger, Object[] arguments) throws Throwable {
        Object event = arguments[0];
        if (Scope.span() == null || (int) TO_INT.of(LEVEL.of(event)) < LOGBACK_ERROR) {
            return null;
        }
        Object proxy = THROWABLE_PROXY.of(event);
        return record(Report.Log.ERROR, () -> join(FORMATTED.of(event), proxy == null ? null : THROWABLE.of(proxy)));
    }

    /** The arguments are level, marker, facade, location, message and exception. */
    private static Exit log4j(Object logger, Object[] arguments) throws Throwable {
        int level = Scope.span() == null ? Integer.MAX_VALUE : (int) INT_LEVEL.of(arguments[0]);
        if (level > LOG4J_ERROR) {
            return null;
        }
        return record(level <= LOG4J_FATAL ? Report.Log.FATAL : Report.Log.ERROR,
                () -> join(FORMATTED.of(arguments[4]), arguments[5]));
    }

    private static Exit record(int level, Message message) {
        Span span = Scope.span();
        Exit resume = Exit.within(null);
        try {
            if (span != null && span.wantsLog()) {
                Optional<StackFrame> statement = StackWalker.getInstance().walk(
                        frames -> frames.filter(frame -> !LOGGING.matcher(frame.getClassName()).find()).findFirst());
                String file = statement.map(at -> Edges.file(at.getClassName(), at.getFileName())).orElse("");
                int line = Math.max(statement.map(StackFrame::getLineNumber).orElse(0), 0);
                span.log(new Report.Log(level, message.format(), file, line));
            }
        } catch (Throwable failure) {
            Hooks.ignore(failure);
        }
        return resume;
    }

    private static String join(Object message, Object exception) {
        String text = exception == null ? String.valueOf(message) : message + ": " + exception;
        return text.substring(0, Math.min(text.length(), Report.MAX_TEXT));
    }

    /** A class of its own, so that JUL is not loaded before the service has configured it. */
    private static final class Jul extends Formatter {
        static Exit log(Object logger, Object argument) {
            LogRecord entry = (LogRecord) argument;
            if (entry.getLevel().intValue() < Level.SEVERE.intValue()
                    || !((Logger) logger).isLoggable(entry.getLevel())) {
                return null;
            }
            return record(Report.Log.ERROR, () -> new Jul().format(entry));
        }

        @Override
        public String format(LogRecord entry) {
            return join(formatMessage(entry), entry.getThrown());
        }
    }
}
