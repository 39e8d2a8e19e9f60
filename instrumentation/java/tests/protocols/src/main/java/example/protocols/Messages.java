package example.protocols;

import java.nio.charset.StandardCharsets;
import org.eclipse.paho.mqttv5.client.IMqttToken;
import org.eclipse.paho.mqttv5.client.MqttAsyncClient;
import org.eclipse.paho.mqttv5.client.MqttCallback;
import org.eclipse.paho.mqttv5.client.MqttDisconnectResponse;
import org.eclipse.paho.mqttv5.common.MqttException;
import org.eclipse.paho.mqttv5.common.MqttMessage;
import org.eclipse.paho.mqttv5.common.packet.MqttProperties;

/** Does the work that a message names: on {@code v3} by MQTT 3.1.1, and on {@code v5} by 5. {@code relay} leads there. */
final class Messages implements MqttCallback {
    private static final MqttProperties SHARED = new MqttProperties();

    private final MqttAsyncClient client;

    private Messages(MqttAsyncClient client) {
        this.client = client;
    }

    static void subscribe(String broker) throws Exception {
        var old = new org.eclipse.paho.client.mqttv3.MqttClient(broker, "three", null);
        old.connect();
        old.subscribe("v3", 0, (topic, message) -> Work.run(new String(message.getPayload(), StandardCharsets.UTF_8)));

        MqttAsyncClient client = new MqttAsyncClient(broker, "five", null);
        client.setCallback(new Messages(client));
        client.connect().waitForCompletion();
        client.subscribe(new String[] {"v5", "relay"}, new int[] {0, 0}).waitForCompletion();
    }

    @Override
    public void messageArrived(String topic, MqttMessage message) throws MqttException {
        if (topic.equals("relay")) {
            client.publish("v5", new MqttMessage(message.getPayload(), 0, false, SHARED));
        } else {
            Work.run(new String(message.getPayload(), StandardCharsets.UTF_8));
        }
    }

    @Override
    public void disconnected(MqttDisconnectResponse response) {
    }

    @Override
    public void mqttErrorOccurred(MqttException failure) {
    }

    @Override
    public void deliveryComplete(IMqttToken token) {
    }

    @Override
    public void connectComplete(boolean again, String broker) {
    }

    @Override
    public void authPacketArrived(int reason, MqttProperties properties) {
    }
}
