//! The constants and enum sets of the services, as their agents report them.

use std::net::IpAddr;

use ahash::{AHashMap, AHashSet};
use fastrand::Rng;
use spanfuzz_ir::name::is_among;
use spanfuzz_ir::{Operation, Text};
use spanfuzz_observation::{Constants, EnumSet, ServiceId};

/// The dictionary holds at most this many files, and as many enum sets.
const MAX_ITEMS: usize = 65_536;
const MAX_WORDS: usize = 1024;
const MAX_WORD_LENGTH: usize = 64;

/// A word such as `none` is in many sets. Only the first few are indexed.
const MAX_SETS_PER_WORD: usize = 8;

#[derive(Default)]
pub struct Dictionary {
    files: Vec<Words>,
    file_indices: AHashMap<(ServiceId, String), usize>,
    /// The sorted indices of the files whose code each operation runs.
    reached_files: AHashMap<Operation, Vec<usize>>,
    sets: Vec<Vec<Text>>,
    /// The first set of each name.
    names: AHashMap<String, usize>,
    /// The sets that contain each word. The words are in lower case.
    memberships: AHashMap<Vec<u8>, Vec<usize>>,
}

#[derive(Default)]
pub(crate) struct Words {
    pub strings: Vec<Text>,
    pub integers: Vec<i64>,
    /// The strings that look like comparison operators.
    operators: Vec<Text>,
}

impl Dictionary {
    pub fn add_constants(&mut self, service: ServiceId, constants: Constants) {
        let Some(index) = self.file_index(service, &constants.file) else { return };
        let Words { strings, integers, operators } = &mut self.files[index];
        strings.extend(usable(constants.strings));
        integers.extend(
            constants.integers.iter().filter_map(|digits| str::from_utf8(digits).ok()?.parse::<i64>().ok()),
        );
        // Replicas and restarted services report the same constants again.
        sort_and_limit(strings);
        sort_and_limit(integers);
        let is_operator =
            |word: &&Text| word.len() <= 3 && word.iter().all(|byte| b"=!<>~:^*".contains(byte));
        *operators = strings.iter().filter(is_operator).cloned().collect();
    }

    pub fn add_set(&mut self, set: EnumSet) {
        let members: Vec<Text> = usable(set.members).take(MAX_WORDS).collect();
        let is_known = members.first().is_some_and(|first| self.sets_with(first).any(|set| set == members));
        if members.len() < 2 || is_known || self.sets.len() >= MAX_ITEMS {
            return;
        }
        for member in &members {
            let sets = self.memberships.entry(member.to_ascii_lowercase()).or_default();
            if sets.len() < MAX_SETS_PER_WORD {
                sets.push(self.sets.len());
            }
        }
        if (1..=MAX_WORD_LENGTH).contains(&set.name.len()) {
            self.names.entry(set.name).or_insert(self.sets.len());
        }
        self.sets.push(members);
    }

    /// Records that an operation runs code in these files.
    pub fn learn_files_of<'a>(
        &mut self,
        operation: &Operation,
        files: impl Iterator<Item = (ServiceId, &'a str)>,
    ) {
        let files: AHashSet<_> = files.collect();
        let file_indices: Vec<usize> =
            files.into_iter().filter_map(|(service, file)| self.file_index(service, file)).collect();
        let reached_files = self.reached_files.entry(operation.clone()).or_default();
        reached_files.extend(file_indices);
        sort_and_limit(reached_files);
    }

    fn file_index(&mut self, service: ServiceId, file: &str) -> Option<usize> {
        let key = (service, file.to_owned());
        if !self.file_indices.contains_key(&key) && self.files.len() < MAX_ITEMS {
            self.file_indices.insert(key.clone(), self.files.len());
            self.files.push(Words::default());
        }
        self.file_indices.get(&key).copied()
    }

    /// Draws the words of one file. It is usually a file that the operation runs, because a large service has
    /// thousands.
    pub(crate) fn draw_words(&self, operation: &str, rng: &mut Rng) -> Option<&Words> {
        if let Some(reached) = self.reached_files.get(operation)
            && rng.u8(..4) > 0
            && let Some(&index) = rng.choice(reached)
        {
            return Some(&self.files[index]);
        }
        rng.choice(&self.files)
    }

    pub(crate) fn operator(&self, operation: &str, rng: &mut Rng) -> Option<&Text> {
        let files = self.reached_files.get(operation)?.iter().map(|&index| &self.files[index]);
        rng.choice(files.flat_map(|words| &words.operators).collect::<Vec<_>>())
    }

    /// Looks up an enum set by the last part of a type's name.
    pub(crate) fn set_named(&self, name: &str) -> Option<&[Text]> {
        self.names.get(name.rsplit(['.', '/', '$']).next()?).map(|&set| &*self.sets[set])
    }

    pub(crate) fn sets_with(&self, word: &[u8]) -> impl Iterator<Item = &[Text]> + use<'_> {
        let sets = if word.len() <= MAX_WORD_LENGTH {
            self.memberships.get(&word.to_ascii_lowercase())
        } else {
            None
        };
        sets.into_iter().flatten().map(|&set| &*self.sets[set])
    }
}

fn usable(words: Vec<Vec<u8>>) -> impl Iterator<Item = Text> {
    words
        .into_iter()
        .filter(|word| (1..=MAX_WORD_LENGTH).contains(&word.len()) && !names_host(word))
        .map(Text::from)
}

fn sort_and_limit<T: Ord>(items: &mut Vec<T>) {
    items.sort_unstable();
    items.dedup();
    items.truncate(MAX_WORDS);
}

/// Returns whether this text could make a service connect somewhere. Programs hold the addresses of other services and
/// of cloud metadata, and none of those may become a fuzzed value.
pub(crate) fn names_host(word: &[u8]) -> bool {
    const DOMAINS: &str = "com net org io co dev app cloud gov edu internal local svc localdomain";
    let text = String::from_utf8_lossy(word).to_lowercase();
    let is_address = |part: &str| {
        let (host, port) = part.rsplit_once(':').unwrap_or((part, ""));
        let is_domain = |host: &str| {
            host.rsplit_once('.').is_some_and(|(name, top)| !name.is_empty() && is_among(top, DOMAINS))
        };
        let has_port = port.len() > 1 && port.parse::<u16>().is_ok() && host.contains(char::is_alphabetic);
        has_port || [part, host].iter().any(|host| is_domain(host) || host.parse::<IpAddr>().is_ok())
    };
    text.split("//")
        .skip(1)
        .any(|rest| rest.starts_with(|first: char| first.is_alphanumeric() || first == '['))
        || text.split(|c: char| !c.is_alphanumeric() && !"-.:".contains(c)).any(is_address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_becomes_a_word() {
        let hosts = [
            "https://billing/v1",
            "//a",
            "192.0.2.7",
            "[2001:db8::1]:80",
            "store:5432",
            "ops@example.com",
            "a.internal/x",
        ];
        assert!(hosts.iter().all(|host| names_host(host.as_bytes())));
        let words = ["https://", "user.name", "1.2.3", "12:30", "application/json", "a:b"];
        assert!(!words.iter().any(|word| names_host(word.as_bytes())));

        let mut dictionary = Dictionary::default();
        let strings = hosts.iter().chain(&words).map(|word| word.as_bytes().to_vec()).collect();
        dictionary
            .add_constants(ServiceId(0), Constants { file: "a.go".into(), strings, integers: Vec::new() });
        assert_eq!(
            dictionary.draw_words("GET /", &mut Rng::with_seed(1)).unwrap().strings.len(),
            words.len()
        );
    }
}
