//! The messages that nodes exchange, and the checks that a received message must pass.
//!
//! A body is postcard: first the builds that the message is about, then the message. Findings and tallies are
//! embedded as JSON, as in the out folder, so that they can gain fields.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::{Sequence, Text, Value};
use spanfuzz_observation::{Builds, Entry, FORMAT, Finding, FindingStatus, ReachedEdges, SourceMap};
use xxhash_rust::xxh3::xxh3_64;

use crate::outbox::OutgoingMessage;
use crate::tally::Tally;

const MAX_STEPS: usize = 1024;
const MAX_NAME: usize = 256;
pub const MAX_SERVICES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum ClusterMessage {
    Entry(Entry),
    /// An entry has been minimised. This message overwrites the original in the stream.
    Replaced {
        original: Sequence,
        by: Entry,
    },
    /// Values from responses, for the value corpus.
    Values(Vec<(Text, Value)>),
    Finding(Box<FindingUpdate>),
    /// Edges that were reached, whether or not an entry covers them.
    Reach(ReachedEdges),
    Sources(SourceMap),
    Tally(#[serde(with = "as_json")] Box<Tally>),
}

/// A message with the builds of the services that it mentions.
pub struct Stamped {
    pub builds: Builds,
    pub message: ClusterMessage,
}

/// One node's report of a fault.
#[derive(Serialize, Deserialize)]
pub struct FindingUpdate {
    #[serde(with = "as_json")]
    pub finding: Finding,
    pub sequence: Sequence,
    pub status: FindingStatus,
}

pub fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&bytes(value))
}

fn bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a message is plain data")
}

impl ClusterMessage {
    /// Returns the corpus entry that the message carries, if any.
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Entry(entry) | Self::Replaced { by: entry, .. } => Some(entry),
            Self::Values(_) | Self::Finding(_) | Self::Reach(_) | Self::Sources(_) | Self::Tally(_) => None,
        }
    }

    /// Returns the services whose code the message refers to.
    pub fn services(&self) -> Vec<&String> {
        match self {
            Self::Entry(entry) | Self::Replaced { by: entry, .. } => entry.coverage.keys().collect(),
            Self::Values(_) | Self::Tally(_) => Vec::new(),
            Self::Finding(update) => update
                .finding
                .calls
                .iter()
                .map(|call| &call.service)
                .chain([&update.finding.service])
                .collect(),
            Self::Reach(reach) => reach.all.keys().chain(reach.by_seeds.keys()).collect(),
            Self::Sources(sources) => sources.0.keys().collect(),
        }
    }

    /// With `replaces`, the message overwrites whatever the stream stores under its key.
    pub fn encode(&self, builds: &Builds, replaces: bool) -> OutgoingMessage {
        let known = self.services().into_iter().filter_map(|service| builds.get_key_value(service));
        let stamp: Builds = known.map(|(service, builds)| (service.clone(), builds.clone())).collect();
        let body = bytes(&(&stamp, self));
        let key = match self {
            Self::Entry(Entry { sequence, .. }) | Self::Replaced { original: sequence, .. } => {
                format!("entry.{:016x}", digest(&(&stamp, sequence)))
            }
            Self::Finding(update) => {
                let FindingUpdate { finding, sequence, status } = &**update;
                let seen = (&finding.message, &finding.absorbed, finding.in_seeds);
                format!("finding.{:016x}", digest(&(&finding.id, seen, sequence, status)))
            }
            Self::Tally(tally) => format!("tally.{:016x}", tally.run),
            Self::Values(_) => format!("values.{:016x}", xxh3_64(&body)),
            Self::Reach(_) => format!("reach.{:016x}", xxh3_64(&body)),
            Self::Sources(_) => format!("sources.{:016x}", xxh3_64(&body)),
        };
        OutgoingMessage { key, body: body.into(), replaces }
    }

    /// The error says why the message cannot be used.
    pub fn decode(body: &[u8]) -> Result<Stamped, &'static str> {
        let (builds, message): (Builds, Self) = postcard::from_bytes(body)
            .map_err(|_| "it is damaged, or of a kind that a later spanfuzz sends")?;
        let services: Vec<_> = message.services().into_iter().chain(builds.keys()).collect();
        if services.len() > 3 * MAX_SERVICES || services.iter().any(|name| name.len() > MAX_NAME) {
            return Err("it names too many services, or a service name is too long");
        }
        if message.entry().is_some_and(|entry| !(1..=MAX_STEPS).contains(&entry.sequence.steps.len())) {
            return Err("its sequence has no steps, or too many");
        }
        if let Self::Finding(update) = &message {
            let id = &update.finding.id;
            let is_valid_id = id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
            if update.finding.format > FORMAT {
                return Err("its finding has a later format");
            }
            if !is_valid_id || update.sequence.steps.len() > MAX_STEPS {
                return Err("its finding has an invalid ID, or too many steps");
            }
        }
        Ok(Stamped { builds, message })
    }
}

mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(S::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::{ProtocolId, Step, StepId};
    use spanfuzz_observation::Origin;

    use super::*;

    fn entry(steps: usize) -> ClusterMessage {
        let request = Value::map([("path", Value::text("/a"))]);
        let operation = "GET /a".into();
        let step =
            Step { id: StepId(0), protocol: ProtocolId::Http, operation, request, recorded_status: 200 };
        ClusterMessage::Entry(Entry {
            sequence: Sequence { steps: vec![step; steps] },
            coverage: [("orders".into(), vec![(postcard::from_bytes(&[7]).unwrap(), 1)])].into(),
            origin: Origin { is_seed: true, succeeded: true },
        })
    }

    fn finding(id: &str, format: u32) -> ClusterMessage {
        let finding = Finding { id: id.into(), format, ..Finding::default() };
        ClusterMessage::Finding(
            FindingUpdate { finding, sequence: Sequence::default(), status: FindingStatus::Reproduced }
                .into(),
        )
    }

    fn builds(orders: &str, billing: &str) -> Builds {
        [("orders".into(), [orders.into()].into()), ("billing".into(), [billing.into()].into())].into()
    }

    #[test]
    fn an_entry_is_keyed_by_the_builds_that_it_ran_and_no_others() {
        let key = |orders, billing| entry(1).encode(&builds(orders, billing), false).key;
        assert_eq!(key("a", "x"), key("a", "y"));
        assert_ne!(key("a", "x"), key("b", "x"));
    }

    #[test]
    fn a_message_that_would_harm_a_node_is_rejected() {
        let decodes = |message: ClusterMessage| {
            ClusterMessage::decode(&message.encode(&Builds::new(), false).body).is_ok()
        };
        assert!(decodes(entry(1)) && decodes(finding("00000000000000ab", FORMAT)));
        assert!(!decodes(entry(0)) && !decodes(entry(MAX_STEPS + 1)));
        assert!(!decodes(finding("../../x", FORMAT)) && !decodes(finding("00000000000000ab", FORMAT + 1)));
    }

    #[test]
    fn a_corrupted_message_is_rejected_or_can_be_encoded_again() {
        let mut rng = fastrand::Rng::with_seed(12);
        for message in [entry(2), finding("00000000000000ab", FORMAT), ClusterMessage::Tally(Box::default())]
        {
            let body = message.encode(&builds("a", "x"), false).body;
            for _ in 0..1000 {
                let mut body = body.to_vec();
                let at = rng.usize(..body.len());
                body[at] = rng.u8(..);
                if let Ok(Stamped { builds, message }) = ClusterMessage::decode(&body) {
                    assert!(ClusterMessage::decode(&message.encode(&builds, false).body).is_ok());
                }
                assert!(ClusterMessage::decode(&body[..at]).is_err());
            }
        }
    }
}
