package spanfuzz.agent.span;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

/**
 * Values attached to the service's objects, like a field that their classes lack.
 *
 * <p>Owners are compared by identity and held weakly: their code never runs, and they live no longer than they
 * would have. A value must not refer to its owner.
 */
public final class Attachments<V> {
    private final Map<Object, V> values = new ConcurrentHashMap<>();
    private final ReferenceQueue<Object> collected = new ReferenceQueue<>();
    private final Consumer<V> orphaned;

    /** Takes what to do with a value that is replaced, or whose owner is collected. */
    public Attachments(Consumer<V> orphaned) {
        this.orphaned = orphaned;
    }

    public V get(Object owner) {
        return values.isEmpty() ? null : values.get(new Lookup(owner));
    }

    public V remove(Object owner) {
        return values.isEmpty() ? null : values.remove(new Lookup(owner));
    }

    public void put(Object owner, V value) {
        sweep();
        orphan(values.put(new Key(owner, collected), value));
    }

    /** Changes the value in one step. Null stands for none, before and after. */
    public void update(Object owner, UnaryOperator<V> change) {
        sweep();
        values.compute(new Key(owner, collected), (key, value) -> change.apply(value));
    }

    private void sweep() {
        for (Reference<?> key = collected.poll(); key != null; key = collected.poll()) {
            orphan(values.remove(key));
        }
    }

    private void orphan(V value) {
        if (value != null) {
            orphaned.accept(value);
        }
    }

    private static final class Key extends WeakReference<Object> {
        private final int hash;

        Key(Object owner, ReferenceQueue<Object> collected) {
            super(owner, collected);
            hash = System.identityHashCode(owner);
        }

        @Override
        public boolean equals(Object other) {
            return this == other || other instanceof Key && get() != null && ((Key) other).get() == get();
        }

        @Override
        public int hashCode() {
            return hash;
        }
    }

    /** Finds a key, without the cost of a weak reference. */
    private static final class Lookup {
        private final Object owner;

        Lookup(Object owner) {
            this.owner = owner;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Key && ((Key) other).get() == owner;
        }

        @Override
        public int hashCode() {
            return System.identityHashCode(owner);
        }
    }
}
