//! The choices that researchers compare.

use clap::ValueEnum;
use serde::Deserialize;
use spanfuzz_learn::Preset;
use spanfuzz_mutate::Level;

#[derive(Clone, Debug)]
pub struct Strategy {
    /// The name of a registered policy.
    pub policy: String,
    pub aids: Aids,
    pub mutation: Mutation,
    pub cost: Cost,
    /// The names of the tasks and techniques that are turned off.
    pub without: Vec<String>,
    pub model: Option<Preset>,
    /// The share of one core that the learned mutator may use.
    pub train_share: Option<f64>,
}

/// What helps a policy beyond its own rewards. `None` leaves the choice to the policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aids {
    pub entry_priors: Option<bool>,
    pub task_weights: Option<bool>,
    pub slow_filter: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mutation {
    #[default]
    All,
    /// Only changes that keep every encoding valid
    Tree,
    /// Only havoc on bytes, with no knowledge of types or steps
    Bytes,
    /// Only Pythia's learned mutator, and havoc until its model is ready
    Learned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Cost {
    /// The time to make a mutant and to run it (CloudFuzz, equation 13)
    #[default]
    All,
    /// Only the time to make it (equation 12)
    Mutation,
}

/// Which of a campaign's clients this is. Clients divide some work among themselves by it.
#[derive(Clone, Copy, Debug)]
pub struct ClientId {
    pub index: usize,
    pub count: usize,
}

impl Default for Strategy {
    fn default() -> Self {
        Self {
            policy: "exp3".into(),
            aids: Aids::default(),
            mutation: Mutation::default(),
            cost: Cost::default(),
            without: Vec::new(),
            model: None,
            train_share: None,
        }
    }
}

impl Strategy {
    /// What can be turned off besides tasks, each with its line of help.
    pub const TECHNIQUES: [(&str, &str); 4] = [
        ("repair", "Repairing checksums and other derived fields in mutants"),
        ("dictionary", "The constants and enum values that agents report"),
        ("splicing", "Taking steps from one entry into another"),
        ("nesting", "Decoding what is encoded inside a value"),
    ];

    /// The constants are needed without the dictionary too, since any other compared text is masked as a secret.
    pub fn needs_constants(&self) -> bool {
        self.allows("sonar")
    }

    pub fn uses_dictionary(&self) -> bool {
        self.allows("dictionary") && self.needs_constants()
    }

    pub fn uses_splicing(&self) -> bool {
        self.allows("splicing")
    }

    pub fn uses_nesting(&self) -> bool {
        !self.is_off("nesting")
    }

    /// Whether a task or a technique is on, and belongs to the chosen kind of mutation.
    pub(crate) fn allows(&self, name: &str) -> bool {
        let fits_mutation = match self.mutation {
            Mutation::All => true,
            Mutation::Tree => name != "learned",
            Mutation::Bytes => false,
            Mutation::Learned => name == "learned",
        };
        fits_mutation && !self.is_off(name)
    }

    pub(crate) fn level(&self) -> Level {
        match self.mutation {
            Mutation::All | Mutation::Learned => Level::Both,
            Mutation::Tree => Level::Tree,
            Mutation::Bytes => Level::Bytes,
        }
    }

    fn is_off(&self, name: &str) -> bool {
        self.without.iter().any(|off| off == name)
    }
}

impl ClientId {
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Whether the piece of work that these bytes identify falls to this client.
    pub fn owns(self, key: &[u8]) -> bool {
        xxhash_rust::xxh3::xxh3_64(key) % self.count as u64 == self.index as u64
    }
}
