//! Subscribes by both versions of MQTT at the broker's socket in `BROKER`.
//!
//! `/WORD` publishes WORD to `old` by 3.1.1. What arrives there is published to `new` by version 5.

use axum::extract::{Path, State};
use rumqttc::v5::mqttbytes::{QoS::AtLeastOnce, v5::Packet};
use rumqttc::{AsyncClient, Event, Incoming, MqttOptions, QoS, Transport, v5};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (agent, broker) = (spanfuzz_agent::mqtt(), std::env::var("BROKER")?);

    let mut options = v5::MqttOptions::new("new", &broker, 0);
    options.set_transport(Transport::Unix);
    let (new, mut events) = v5::AsyncClient::new(options, 8);
    new.subscribe("new", AtLeastOnce).await?;
    while !matches!(events.poll().await?, v5::Event::Incoming(Packet::SubAck(_))) {}
    tokio::spawn(async move {
        while let Ok(event) = events.poll().await {
            if let v5::Event::Incoming(Packet::Publish(message)) = event {
                let properties = message.properties.iter().flat_map(|all| &all.user_properties);
                agent
                    .delivery(&message.topic, &message.payload, properties)
                    .run(|| consume(&message.payload));
            }
        }
    });

    let mut options = MqttOptions::new("old", &broker, 0);
    options.set_transport(Transport::Unix);
    let (old, mut events) = AsyncClient::new(options, 8);
    old.subscribe("old", QoS::AtLeastOnce).await?;
    while !matches!(events.poll().await?, Event::Incoming(Incoming::SubAck(_))) {}
    tokio::spawn(async move {
        while let Ok(event) = events.poll().await {
            if let Event::Incoming(Incoming::Publish(message)) = event {
                tokio::spawn(
                    agent
                        .delivery(&message.topic, &message.payload, [])
                        .handle(pass_on(new.clone(), message)),
                );
            }
        }
    });

    let publish = async |State(old): State<AsyncClient>, Path(word): Path<String>| {
        old.publish("old", QoS::AtLeastOnce, false, word).await.unwrap();
    };
    let routes = axum::Router::new().route("/{word}", axum::routing::get(publish)).with_state(old);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

async fn pass_on(new: v5::AsyncClient, message: rumqttc::Publish) {
    tokio::task::yield_now().await;
    new.publish("new", AtLeastOnce, false, message.payload).await.unwrap();
}

fn consume(payload: &[u8]) {
    std::hint::black_box(payload.starts_with(b"urgent"));
}
