//! A pool of sessions with the broker. A message is never published twice.
//!
//! Each message in flight has its own session, because a broker rejects a message by closing the connection.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use spanfuzz_ir::Value;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, LocalFuture, ProtocolClient, Tag, Target, UntaggedMessage};
use tokio::time;

use crate::connection::{Connection, Login};
use crate::message::Message;
use crate::packet::{Reason, Version, rejection};

pub struct Client {
    target: Target,
    timeout: Duration,
    /// The version that the target's URL asks for.
    requested: Option<Version>,
    /// The version to connect with. Unless the URL requests one, it is 5 until the broker rejects that.
    version: Cell<Version>,
    idle: RefCell<Vec<Connection>>,
}

impl Client {
    pub fn new(target: Target, timeout: Duration) -> Self {
        let requested = requested_version(&target).unwrap_or_default();
        let version = Cell::new(requested.unwrap_or(Version::V5));
        Self { target, timeout, requested, version, idle: RefCell::default() }
    }

    /// Publishes a message with the tag as extra user properties. The response describes the broker's acknowledgement.
    async fn publish(&self, request: &Request, tag: Tag) -> Result<Response, Failure> {
        let message = match Message::from_request(request, &tag.headers()) {
            Ok(message) => message,
            Err(why) => return Ok(rejection(why)),
        };
        let login = Login::of(request);
        let mut connection = match self.take_idle(login.as_ref()) {
            Some(connection) => connection,
            None => match Box::pin(self.connect(login.clone())).await? {
                (connection, Reason::SUCCESS) => connection,
                (_, reason) => return Ok(reason.response()),
            },
        };
        let qos = message.qos;
        let packet = match message.into_packet(connection.version) {
            Ok(packet) => packet,
            Err(why) => return Ok(rejection(why)),
        };
        let published = time::timeout(self.timeout, connection.publish(&packet, qos)).await;
        match published.map_err(|_| Failure::TimedOut)? {
            Ok(reason) => {
                if !reason.is_rejection() {
                    self.idle.borrow_mut().push(connection);
                }
                Ok(reason.response())
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Failure::Garbled("it is not an MQTT acknowledgement".into()))
            }
            Err(_) => Box::pin(self.explain_close(login)).await,
        }
    }

    /// Reconnects to find out why the broker closed the connection. If it is still up, it rejected the message. If
    /// not, it crashed.
    async fn explain_close(&self, login: Option<Login>) -> Result<Response, Failure> {
        let (connection, reason) = self.connect(login).await.map_err(|_| Failure::Dropped)?;
        if reason == Reason::SUCCESS {
            self.idle.borrow_mut().push(connection);
        }
        Ok(rejection("the broker closed the connection"))
    }

    fn take_idle(&self, login: Option<&Login>) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        idle.retain(Connection::is_usable);
        let position = idle.iter().rposition(|connection| connection.login.as_ref() == login)?;
        Some(idle.swap_remove(position))
    }

    /// Connects, and returns the connection with the reason code of the broker's CONNACK.
    async fn connect(&self, login: Option<Login>) -> Result<(Connection, Reason), Error> {
        let mut version = self.version.get();
        loop {
            let stream = self.target.connect(&[], self.timeout).await?;
            let mut connection = Connection::new(stream, version, login.clone());
            match time::timeout(self.timeout, connection.handshake()).await {
                // Some old brokers close the connection on version 5 without sending a reason.
                Ok(Ok(Reason::WRONG_VERSION) | Err(_))
                    if self.requested.is_none() && version == Version::V5 =>
                {
                    version = Version::V3;
                }
                Ok(Ok(reason)) => {
                    self.version.set(version);
                    return Ok((connection, reason));
                }
                Ok(Err(_)) | Err(_) => {
                    let source = io::Error::other("the server does not speak MQTT");
                    return Err(Error::Connect { url: self.target.to_string(), source });
                }
            }
        }
    }
}

impl ProtocolClient for Client {
    /// A broker that rejects a client without credentials still counts as reachable.
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(async {
            requested_version(&self.target)?;
            self.connect(None).await.map(drop)
        })
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        _: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(self.publish(request, tag))
    }

    /// The broker strips the tag for every subscriber that uses 3.1.1, whichever version the publisher uses. So the
    /// tag is certain to arrive only if the URL says that everyone uses version 5.
    fn untagged(&self, request: &Request) -> Option<UntaggedMessage> {
        if self.requested == Some(Version::V5) {
            return None;
        }
        let Message { topic, payload, .. } = Message::from_request(request, &[]).ok()?;
        Some(UntaggedMessage { topic: topic.as_bytes().into(), payload })
    }
}

fn requested_version(target: &Target) -> Result<Option<Version>, Error> {
    match target.url().query() {
        None => Ok(None),
        Some("version=5") => Ok(Some(Version::V5)),
        Some("version=3.1.1") => Ok(Some(Version::V3)),
        Some(_) => Err(Error::Url {
            url: format!("{}://{}", target.url().scheme(), target.authority()),
            why: "expected the query version=5 or version=3.1.1".into(),
        }),
    }
}
