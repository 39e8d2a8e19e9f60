//! What boxes say to each other, and what is checked before any of it is believed.
//!
//! A message is postcard: the builds that it speaks of, then the news. Findings and tallies are JSON within that, as in
//! the out folder, so that they can take new fields.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::{Sequence, Text, Value};
use spanfuzz_observation::{Builds, Entry, FORMAT, Finding, Reach, SourceMap};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Post, Tally};

const MAX_STEPS: usize = 1024;
const MAX_NAME: usize = 256;
pub const MAX_SERVICES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum ClusterMessage {
    Entry(Entry),
    /// An entry has been minimised. This takes its place in the stream.
    Replaced {
        original: Sequence,
        by: Entry,
    },
    /// What answers have added to the value corpus.
    Values(Vec<(Text, Value)>),
    Finding(Box<FindingUpdate>),
    /// Edges that were reached, whether or not an entry has them.
    Reach(Reach),
    Sources(SourceMap),
    Tally(#[serde(with = "as_json")] Box<Tally>),
}

/// What one box says of a fault.
#[derive(Serialize, Deserialize)]
pub struct FindingUpdate {
    #[serde(with = "as_json")]
    pub finding: Finding,
    pub sequence: Sequence,
    pub standing: FindingStatus,
}

/// How far a fault has come. A later word of it replaces an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FindingStatus {
    Sighted,
    Unrepeated,
    /// Reproduced, but on an object that its sequence did not make.
    Borrowing,
    Reproduced,
}

pub fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&bytes(value))
}

fn bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("news is plain data")
}

impl ClusterMessage {
    /// The services of whose code it speaks.
    pub fn services(&self) -> Vec<&String> {
        match self {
            Self::Entry(entry) | Self::Replaced { by: entry, .. } => entry.coverage.keys().collect(),
            Self::Values(_) | Self::Tally(_) => Vec::new(),
            Self::Finding(word) => {
                word.finding.calls.iter().map(|call| &call.service).chain([&word.finding.service]).collect()
            }
            Self::Reach(reach) => reach.all.keys().chain(reach.by_seeds.keys()).collect(),
            Self::Sources(sources) => sources.0.keys().collect(),
        }
    }

    /// `is_change` says that it should stand even if the stream has something under its key.
    pub fn seal(&self, builds: &Builds, is_change: bool) -> Post {
        let known = self.services().into_iter().filter_map(|service| builds.get_key_value(service));
        let stamp: Builds = known.map(|(service, builds)| (service.clone(), builds.clone())).collect();
        let body = bytes(&(&stamp, self));
        let key = match self {
            Self::Entry(Entry { sequence, .. }) | Self::Replaced { original: sequence, .. } => {
                format!("entry.{:016x}", digest(&(&stamp, sequence)))
            }
            Self::Finding(word) => {
                let FindingUpdate { finding, sequence, standing } = &**word;
                format!("finding.{:016x}", digest(&(&finding.id, &finding.message, sequence, standing)))
            }
            Self::Tally(tally) => format!("tally.{:016x}", tally.run),
            Self::Values(_) => format!("values.{:016x}", xxh3_64(&body)),
            Self::Reach(_) => format!("reach.{:016x}", xxh3_64(&body)),
            Self::Sources(_) => format!("sources.{:016x}", xxh3_64(&body)),
        };
        Post { key, body: body.into(), replaces: is_change }
    }

    /// Returns the builds that it speaks of too, or why it cannot be used.
    pub fn open(body: &[u8]) -> Result<(Builds, Self), &'static str> {
        let (builds, news): (Builds, Self) = postcard::from_bytes(body)
            .map_err(|_| "it is damaged, or of a kind that a later spanfuzz sends")?;
        let is_sendable = |sequence: &Sequence| (1..=MAX_STEPS).contains(&sequence.steps.len());
        let is_id = |id: &str| id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let services: Vec<_> = news.services().into_iter().chain(builds.keys()).collect();
        match &news {
            _ if services.len() > 3 * MAX_SERVICES || services.iter().any(|name| name.len() > MAX_NAME) => {
                Err("it names too many services, or one by too long a name")
            }
            Self::Entry(entry) | Self::Replaced { by: entry, .. } if !is_sendable(&entry.sequence) => {
                Err("its sequence has no step, or too many")
            }
            Self::Finding(word) if word.finding.format > FORMAT => Err("its finding has a later format"),
            Self::Finding(word) if !is_id(&word.finding.id) || word.sequence.steps.len() > MAX_STEPS => {
                Err("its finding has no ID, or too many steps")
            }
            _ => Ok((builds, news)),
        }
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
        let (request, operation) = (Value::map([("path", Value::text("/a"))]), "GET /a".into());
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
            FindingUpdate { finding, sequence: Sequence::default(), standing: FindingStatus::Reproduced }
                .into(),
        )
    }

    fn builds(orders: &str, billing: &str) -> Builds {
        [("orders".into(), [orders.into()].into()), ("billing".into(), [billing.into()].into())].into()
    }

    #[test]
    fn an_entry_is_keyed_by_the_builds_that_it_ran_and_no_others() {
        let key = |orders, billing| entry(1).seal(&builds(orders, billing), false).key;
        assert_eq!(key("a", "x"), key("a", "y"));
        assert_ne!(key("a", "x"), key("b", "x"));
    }

    #[test]
    fn what_would_harm_a_box_is_refused() {
        let opens =
            |news: ClusterMessage| ClusterMessage::open(&news.seal(&Builds::new(), false).body).is_ok();
        assert!(opens(entry(1)) && opens(finding("00000000000000ab", FORMAT)));
        assert!(!opens(entry(0)) && !opens(entry(MAX_STEPS + 1)));
        assert!(!opens(finding("../../x", FORMAT)) && !opens(finding("00000000000000ab", FORMAT + 1)));
    }

    #[test]
    fn a_changed_message_is_refused_or_can_be_passed_on() {
        let mut rng = fastrand::Rng::with_seed(12);
        for news in [entry(2), finding("00000000000000ab", FORMAT), ClusterMessage::Tally(Box::default())] {
            let body = news.seal(&builds("a", "x"), false).body;
            for _ in 0..1000 {
                let mut body = body.to_vec();
                let at = rng.usize(..body.len());
                body[at] = rng.u8(..);
                if let Ok((builds, news)) = ClusterMessage::open(&body) {
                    assert!(ClusterMessage::open(&news.seal(&builds, false).body).is_ok());
                }
                assert!(ClusterMessage::open(&body[..at]).is_err());
            }
        }
    }
}
