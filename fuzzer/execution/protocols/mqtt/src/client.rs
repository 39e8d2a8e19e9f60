//! A pool of sessions with the broker. A message is never published twice.
//!
//! Each message in flight has a session to itself, because a broker refuses by closing the connection.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use spanfuzz_ir::Value;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, Target};
use tokio::time::timeout;

use crate::connection::{Connection, Login};
use crate::message::Message;
use crate::packet::{Reason, Version, refusal};

pub struct Client {
    target: Target,
    patience: Duration,
    /// The version that the target's URL asks for.
    chosen: Option<Version>,
    /// The version to connect with. Unless one was chosen, it is 5 until the broker refuses that.
    version: Cell<Version>,
    idle: RefCell<Vec<Connection>>,
}

impl Client {
    /// `patience` bounds each connection attempt, and each message.
    pub fn new(target: Target, patience: Duration) -> Self {
        let chosen = chosen_version(&target).unwrap_or_default();
        let version = Cell::new(chosen.unwrap_or(Version::V5));
        Self { target, patience, chosen, version, idle: RefCell::default() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Checks that a broker answers, without publishing. It need not let in one who has no login.
    pub async fn reach(&self) -> Result<(), Error> {
        chosen_version(&self.target)?;
        self.connect(None).await.map(drop)
    }

    /// The topic and the payload as they will be published, if a subscriber may get them without the tag.
    ///
    /// The broker strips the tag for each subscriber that speaks 3.1.1, whatever the publisher speaks. So this
    /// is so unless the user has said that all speak version 5.
    pub fn untagged(&self, request: &Request) -> Option<(Vec<u8>, Vec<u8>)> {
        if self.chosen == Some(Version::V5) {
            return None;
        }
        let Message { topic, payload, .. } = Message::from_request(request, &[]).ok()?;
        Some((topic.as_bytes().into(), payload))
    }

    /// Publishes a message, with `tag` as further user properties. The response is the broker's.
    pub async fn send(
        &self,
        request: &Request,
        _: &Value,
        tag: &[(&str, String)],
    ) -> Result<Response, Failure> {
        let message = match Message::from_request(request, tag) {
            Ok(message) => message,
            Err(why) => return Ok(refusal(why)),
        };
        let login = Login::of(request);
        let mut connection = match self.take_idle(login.as_ref()) {
            Some(connection) => connection,
            None => match Box::pin(self.connect(login.clone())).await {
                Ok((connection, Reason::SUCCESS)) => connection,
                Ok((_, reason)) => return Ok(reason.response()),
                Err(error) => return Err(Failure::Unreachable(error.to_string())),
            },
        };
        let qos = message.qos;
        let packet = match message.into_packet(connection.version) {
            Ok(packet) => packet,
            Err(why) => return Ok(refusal(why)),
        };
        match timeout(self.patience, connection.publish(&packet, qos)).await.map_err(|_| Failure::TimedOut)? {
            Ok(reason) => {
                if !reason.is_refusal() {
                    self.idle.borrow_mut().push(connection);
                }
                Ok(reason.response())
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Failure::Garbled("it is no acknowledgement of MQTT".into()))
            }
            Err(_) => Box::pin(self.explain_close(login)).await,
        }
    }

    /// A broker that closes the connection has refused the message, unless it has died of it.
    async fn explain_close(&self, login: Option<Login>) -> Result<Response, Failure> {
        let (connection, reason) = self.connect(login).await.map_err(|_| Failure::Dropped)?;
        if reason == Reason::SUCCESS {
            self.idle.borrow_mut().push(connection);
        }
        Ok(refusal("the broker closed the connection"))
    }

    fn take_idle(&self, login: Option<&Login>) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        idle.retain(Connection::is_usable);
        let position = idle.iter().rposition(|connection| connection.login.as_ref() == login)?;
        Some(idle.swap_remove(position))
    }

    /// A connection, and what the broker said to it.
    async fn connect(&self, login: Option<Login>) -> Result<(Connection, Reason), Error> {
        let mut version = self.version.get();
        loop {
            let stream = self.target.connect(&[], self.patience).await?;
            let mut connection = Connection::new(stream, version, login.clone());
            match timeout(self.patience, connection.greet()).await {
                // Some old brokers hang up on version 5 without a word.
                Ok(Ok(Reason::WRONG_VERSION) | Err(_)) if self.chosen.is_none() && version == Version::V5 => {
                    version = Version::V3;
                }
                Ok(Ok(reason)) => {
                    self.version.set(version);
                    return Ok((connection, reason));
                }
                Ok(Err(_)) | Err(_) => {
                    let source = io::Error::other("what listens there does not speak MQTT");
                    return Err(Error::Closed { url: self.target.to_string(), source });
                }
            }
        }
    }
}

fn chosen_version(target: &Target) -> Result<Option<Version>, Error> {
    match target.url().query() {
        None => Ok(None),
        Some("version=5") => Ok(Some(Version::V5)),
        Some("version=3.1.1") => Ok(Some(Version::V3)),
        Some(_) => Err(Error::Url {
            url: format!("{}://{}", target.url().scheme(), target.authority()),
            why: "its query may only be version=5 or version=3.1.1".into(),
        }),
    }
}
