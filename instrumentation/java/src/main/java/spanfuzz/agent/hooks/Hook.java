package spanfuzz.agent.hooks;

/** Code that runs around a method of the JDK or of a library. Whatever it throws is ignored. */
@FunctionalInterface
interface Hook {
    /**
     * Runs on entry, and returns what to run on exit, or null.
     *
     * @param self the receiver, or null in a static method
     * @param arguments the method's arguments, with null for primitives unless it is a tap
     */
    Exit enter(Object self, Object[] arguments) throws Throwable;

    /** A hook that has nothing to do on exit. */
    @FunctionalInterface
    interface Before {
        void run(Object self, Object[] arguments) throws Throwable;
    }
}
