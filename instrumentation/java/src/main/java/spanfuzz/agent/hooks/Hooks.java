package spanfuzz.agent.hooks;

import java.util.ArrayList;
import java.util.List;
import spanfuzz.agent.span.Scope;

/** The table of hooks, and the calls by which rewritten methods reach it. No failure of a hook gets past here. */
public final class Hooks {
    /** Complete before any class is rewritten. */
    private static final List<Site> SITES = new ArrayList<>();
    private static final boolean DEBUG = System.getenv("SPANFUZZ_DEBUG") != null;

    private Hooks() {
    }

    static List<Site> declareAll() {
        ServletHooks.declare();
        ServletBodies.declare();
        JdkServerHooks.declare();
        NettyHooks.declare();
        UndertowHooks.declare();
        ErrorHooks.declare();
        JdkClientHooks.declare();
        JdkClientBodies.declare();
        ApacheClientHooks.declare();
        OkHttpHooks.declare();
        NettyClientHooks.declare();
        GrpcServerHooks.declare();
        GrpcClientHooks.declare();
        PahoHooks.declare();
        BoltHooks.declare();
        JdbcHooks.declare();
        R2dbcHooks.declare();
        ReactiveHooks.declare();
        VertxHooks.declare();
        ExecutorHooks.declare();
        FutureHooks.declare();
        ThreadHooks.declare();
        LogHooks.declare();
        ParserHooks.declare();
        ValidationHooks.declare();
        return declareForProcesses();
    }

    static List<Site> declareForProcesses() {
        ProcessHooks.declare();
        return SITES;
    }

    /** Hooks a method on entry and exit. {@link Site} tells how classes and methods are named. */
    static Site around(String type, String method, Hook hook) {
        return add(new Site(SITES.size(), type, method, Site.Kind.AROUND, hook));
    }

    /** Like {@link #around}, for a hook that copies payloads. It sees primitives too, and rests until a tag asks. */
    static Site tap(String type, String method, Hook hook) {
        return add(new Site(SITES.size(), type, method, Site.Kind.TAP, hook));
    }

    /** Hooks each {@code catch} of a method. The hook's one argument is the exception, and it gets no receiver. */
    static Site caught(String type, String method, Hook.Before hook) {
        return add(new Site(SITES.size(), type, method, Site.Kind.CAUGHT, withoutExit(hook)));
    }

    static Site before(String type, String method, Hook.Before hook) {
        return add(new Site(SITES.size(), type, method, Site.Kind.BEFORE, withoutExit(hook)));
    }

    /** Hooks a method as it returns. Only this kind suits a constructor. */
    static Site after(String type, String method, Hook.Before hook) {
        return add(new Site(SITES.size(), type, method, Site.Kind.AFTER, withoutExit(hook)));
    }

    /** Sends a worker's calls of {@code run()} through {@link Tasks#run}. */
    static Site runsTasks(String type, String method) {
        return add(new Site(SITES.size(), type, method, Site.Kind.RUNS_TASKS, null));
    }

    /** Runs a method in the span in which its object was made. See {@link Carriers}. */
    static Site carries(String type, String method) {
        return add(new Site(SITES.size(), type, method, Site.Kind.CARRIES, null));
    }

    /** Hooks a method whose first argument is an HTTP status. Below 500, that costs one comparison. */
    static Site setsStatus(String type, String method) {
        return add(new Site(SITES.size(), type, method, Site.Kind.SETS_STATUS, null));
    }

    private static Site add(Site site) {
        SITES.add(site);
        return site;
    }

    private static Hook withoutExit(Hook.Before hook) {
        return (self, arguments) -> {
            hook.run(self, arguments);
            return null;
        };
    }

    public static Exit enter(Object[] arguments, Object self, int site) {
        try {
            return SITES.get(site).hook().enter(self, arguments);
        } catch (Throwable failure) {
            ignore(failure);
            return null;
        }
    }

    public static Exit enterTap(Object[] arguments, Object self, int site) {
        return SITES.get(site).isActive() ? enter(arguments, self, site) : null;
    }

    public static void enterCatch(Throwable exception, int site) {
        enter(new Object[] {exception}, null, site);
    }

    public static void enterWithStatus(int status) {
        try {
            if (status >= 500 && Scope.span() != null) {
                Scope.span().noteErrorStatus(status, false);
            }
        } catch (Throwable failure) {
            ignore(failure);
        }
    }

    public static Object returned(Object result, Exit exit) {
        return leave(exit, result, null);
    }

    public static void threw(Throwable failure, Exit exit) {
        leave(exit, null, failure);
    }

    private static Object leave(Exit exit, Object result, Throwable failure) {
        try {
            return exit == null ? result : exit.leave(result, failure);
        } catch (Throwable own) {
            ignore(own);
            return result;
        }
    }

    /** A library of an unforeseen version loses its hook, and the service goes on. */
    static void ignore(Throwable failure) {
        if (DEBUG) {
            System.err.print("spanfuzz: a hook failed: ");
            failure.printStackTrace();
        }
    }
}
