package spanfuzz.agent.hooks;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import spanfuzz.agent.link.Expected;
import spanfuzz.agent.link.Subscriber;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Opens a span for each message that Paho delivers, and tags what a span publishes over MQTT 5. A message with no tag
 * in its user properties may be one that a fuzzer has announced.
 */
final class PahoHooks {
    private static final String CALLBACK_5 = "mqttv5/client/internal/CommsCallback";
    private static final LibraryType PUBLISH = new LibraryType("mqttv5.common.packet.MqttPublish");
    private static final Member PAYLOAD = Member.method("getPayload");
    private static final Member TOPIC = Member.method("getTopicName");
    private static final Member PROPERTIES = Member.method("getProperties");
    private static final Member SET_PROPERTIES = Member.setter("properties");
    private static final Member CONTENT_TYPE = Member.method("getContentType");
    private static final Member USER_PROPERTIES = Member.method("getUserProperties");
    private static final Member SET_USER_PROPERTIES = Member.method("setUserProperties", List.class);
    private static final Member KEY = Member.method("getKey");
    private static final Member VALUE = Member.method("getValue");

    private PahoHooks() {
    }

    static void declare() {
        Hooks.around("mqttv3/internal/CommsCallback", "deliverMessage",
                (callback, arguments) -> deliver((String) arguments[0], arguments[2], null));
        Hooks.around(CALLBACK_5, "deliverMessage",
                (callback, arguments) -> deliver((String) arguments[0], arguments[2], PROPERTIES.of(arguments[2])));
        // This version swallows what the client's own callback throws.
        Hooks.caught(CALLBACK_5, "deliverMessage", (callback, arguments) -> {
            if (Scope.span() != null) {
                Scope.span().answer(500);
                Scope.span().panic((Throwable) arguments[0], Panics.When.ALWAYS);
            }
        });
        Hooks.around("mqttv5/client/internal/ClientComms", "sendNoWait", PahoHooks::publish);
    }

    private static Exit deliver(String topic, Object message, Object properties) throws Throwable {
        byte[] payload = (byte[]) PAYLOAD.of(message);
        Tag tag = properties == null ? null : Tag.find(baggage(properties));
        Expected.Message expected = tag == null && Subscriber.any() ? Expected.claim(topic, payload) : null;
        Span span = Span.open(expected == null ? tag : new Tag(expected.prefix, expected.serial, 1, expected.flags));
        if (span == null) {
            return null;
        }
        if (span.payloads() != null) {
            copy(span.payloads().serve("mqtt", "PUBLISH " + topic), payload, properties);
        }
        span.answer(200);
        return Exit.handling(span);
    }

    /** A message has no answer, so its call ends once the client has taken it. */
    private static Exit publish(Object comms, Object[] arguments) throws Throwable {
        Object packet = arguments[0];
        Span span = PUBLISH.has(packet) ? Scope.span() : null;
        Call call = span == null ? null : Call.begin(span, "mqtt", "PUBLISH " + TOPIC.of(packet));
        if (call == null) {
            return null;
        }
        Object properties = PROPERTIES.of(packet);
        SET_PROPERTIES.of(packet, withBaggage(properties, call.tag().baggage(baggage(properties))));
        Exchange exchange = call.copy(null);
        if (exchange != null) {
            copy(exchange, (byte[]) PAYLOAD.of(packet), properties);
        }
        return (result, failure) -> {
            if (failure == null) {
                call.answered(200, null);
            } else {
                call.failed(failure);
            }
            return result;
        };
    }

    private static void copy(Exchange exchange, byte[] payload, Object properties) throws Throwable {
        exchange.request().type(properties == null ? null : CONTENT_TYPE.of(properties));
        exchange.request().add(payload, 0, payload.length);
        exchange.end();
    }

    private static List<Object> baggage(Object properties) throws Throwable {
        List<Object> values = new ArrayList<>();
        for (Object property : userProperties(properties)) {
            if (Tag.BAGGAGE.equals(KEY.of(property))) {
                values.add(VALUE.of(property));
            }
        }
        return values;
    }

    /** A copy, because the service may publish again with the same properties. */
    private static Object withBaggage(Object properties, String baggage) throws Throwable {
        Class<?> type = properties.getClass();
        Object copy = type.getConstructor().newInstance();
        for (Field field : type.getDeclaredFields()) {
            if (!Modifier.isStatic(field.getModifiers())) {
                field.setAccessible(true);
                field.set(copy, field.get(properties));
            }
        }
        List<Object> tagged = new ArrayList<>();
        for (Object property : userProperties(properties)) {
            if (!Tag.BAGGAGE.equals(KEY.of(property))) {
                tagged.add(property);
            }
        }
        Class<?> property = Class.forName(type.getName().replaceFirst("\\w+$", "UserProperty"), true, type.getClassLoader());
        tagged.add(property.getConstructor(String.class, String.class).newInstance(Tag.BAGGAGE, baggage));
        SET_USER_PROPERTIES.of(copy, tagged);
        return copy;
    }

    private static List<?> userProperties(Object properties) throws Throwable {
        Object list = USER_PROPERTIES.of(properties);
        return list instanceof List ? (List<?>) list : Collections.emptyList();
    }
}
