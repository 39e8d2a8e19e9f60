package spanfuzz.agent.link;

import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.TimeUnit;

/** The messages that one fuzzer has announced, because their protocol has no room for a tag. */
public final class Expected {
    private static final int MAX_MESSAGES = 4096;
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final long FNV_BASIS = 0xcbf29ce484222325L;
    private static final long FNV_PRIME = 0x100000001b3L;

    private final long prefix;
    private final Deque<Message> messages = new ArrayDeque<>();

    /** An announcement, with the parts of the tag that its message is to have. */
    public static final class Message {
        public final long digest;
        public final long prefix;
        public final long serial;
        public final int flags;
        public final long deadline;

        public Message(long digest, long prefix, long serial, int flags, long deadline) {
            this.digest = digest;
            this.prefix = prefix;
            this.serial = serial;
            this.flags = flags;
            this.deadline = deadline;
        }
    }

    Expected(long prefix) {
        this.prefix = prefix;
    }

    /** Uses up the oldest announcement of this message, by whichever fuzzer, or returns null. */
    public static Message claim(String topic, byte[] payload) {
        long digest = digest(topic, payload);
        long now = System.nanoTime();
        synchronized (Expected.class) {
            Expected owner = null;
            Message oldest = null;
            for (Subscriber subscriber : Subscriber.all()) {
                Message message = subscriber.expected().find(digest, now);
                if (message != null && (oldest == null || message.deadline - oldest.deadline < 0)) {
                    owner = subscriber.expected();
                    oldest = message;
                }
            }
            return owner != null && owner.messages.remove(oldest) ? oldest : null;
        }
    }

    static long digest(String topic, byte[] payload) {
        return hash(hash(FNV_BASIS, (topic + "\0").getBytes(StandardCharsets.UTF_8)), payload);
    }

    /** The oldest announcement makes room, since it is the likeliest to be for another service. */
    void add(Frames.Expect frame, long now) {
        synchronized (Expected.class) {
            if (messages.size() == MAX_MESSAGES) {
                messages.poll();
            }
            messages.add(new Message(frame.digest, prefix, frame.serial, frame.flags, now + PATIENCE_NANOS));
        }
    }

    private Message find(long digest, long now) {
        while (!messages.isEmpty() && now - messages.peek().deadline > 0) {
            messages.poll();
        }
        return messages.stream().filter(message -> message.digest == digest).findFirst().orElse(null);
    }

    private static long hash(long start, byte[] bytes) {
        long hash = start;
        for (byte each : bytes) {
            hash = (hash ^ each & 0xff) * FNV_PRIME;
        }
        return hash;
    }
}
