package spanfuzz.agent.hooks;

/** Follows work through the futures, the ordered worker queue and the event bus of Vert.x 4 and 5. */
final class VertxHooks {
    private static final String CORE = "vertx/core/";
    private static final ClassValue<Class<?>> LISTENER =
            Callbacks.interfacesLike("vertx\\.core\\.(Completable|impl\\.future\\.Listener)$");
    /** It removes itself from its parts, by identity. Its own listeners are wrapped. */
    private static final LibraryType COMPOSITE = new LibraryType("vertx.core.CompositeFuture");

    private VertxHooks() {
    }

    static void declare() {
        Hooks.before(CORE + "impl/future/FutureImpl", "addListener", (future, arguments) -> {
            if (!COMPOSITE.has(arguments[0])) {
                arguments[0] = Callbacks.bind(arguments[0], LISTENER);
            }
        }).replacing(0);

        Hooks.before(CORE + "impl/TaskQueue", "execute/2", (queue, arguments) -> Tasks.submit(arguments[0]));
        Hooks.runsTasks(CORE + "impl/TaskQueue", "run");

        String consumer = CORE + "eventbus/impl/HandlerRegistration";
        Hooks.before(consumer, "receive", (self, arguments) -> Tasks.submit(arguments[0]));
        Hooks.before(consumer, "discard*", (self, arguments) -> Tasks.withdraw(arguments[0]));
        Hooks.around(consumer, "dispatch/3", (self, arguments) -> Tasks.enterOrLeaveSpan(arguments[1]));
    }
}
