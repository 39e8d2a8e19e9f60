//! Ranks guesses: which candidate may suit a slot, and which operation may create a resource's objects.
//!
//! A score only decides what is tried first. The live service decides what is true.

use spanfuzz_ir::name::{squashed, stem, words};

use crate::candidate::Candidate;
use crate::names::{KeyClass, Name, is_wrapper};
use crate::{OperationInfo, Resource};

/// A candidate with this score is worth using before any request has been rejected.
pub const LIKELY: i32 = 55;
/// This many words of a slot's documentation are read.
const MAX_DOCUMENTED: usize = 24;

/// A slot that needs a value.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub name: Name,
    /// The stems of what it may identify, from its name and from the path or the field around it.
    pub nouns: Vec<String>,
    /// The stems of the words that document it.
    pub documented: Vec<String>,
    /// Whether it takes only numbers.
    pub is_number: bool,
}

impl Wanted {
    /// `context` has the nouns of the path or the field that contains the slot.
    pub fn new(field: &[u8], context: &[String], documentation: &[u8], is_number: bool) -> Self {
        let mut name = Name::new(field);
        // A name such as `content` or `value` says nothing about the field.
        if is_wrapper(&squashed(field)) {
            name.nouns.clear();
        }
        let nouns = name.nouns.last().into_iter().chain(context).cloned().collect();
        let mut wanted = Self { name, nouns, documented: Vec::new(), is_number };
        wanted.add_documentation(documentation);
        wanted
    }

    pub fn add_documentation(&mut self, text: &[u8]) {
        let words = words(text).into_iter().filter(|word| word.len() > 2 || word == "id");
        self.documented.extend(words.take(MAX_DOCUMENTED).map(|word| stem(&word)));
    }

    /// Returns the words under which to look up candidates. See [`index_words`].
    pub fn index_words(&self) -> Vec<String> {
        with_key_word([&self.nouns[..], &self.name.nouns, &self.documented].concat(), &self.name)
    }

    /// Returns whether the slot's own name or path has the noun of a candidate.
    pub fn has_noun_of(&self, candidate: &Candidate, subject: &[String]) -> bool {
        self.name.is_same(&candidate.name)
            || nouns_of(candidate, subject).iter().any(|noun| self.nouns.contains(noun))
    }

    /// Returns whether the slot's name, path or documentation has the noun of a candidate.
    pub fn mentions(&self, candidate: &Candidate, subject: &[String]) -> bool {
        nouns_of(candidate, subject)
            .iter()
            .any(|noun| self.nouns.contains(noun) || self.documented.contains(noun))
    }

    /// Returns how well a candidate suits the slot, or `None` if it has the wrong type. `subject` has the nouns of the
    /// candidate's operation.
    pub fn score(&self, candidate: &Candidate, subject: &[String]) -> Option<i32> {
        let offered = &candidate.name;
        let is_state = |name: &Name| name.class() == Some(KeyClass::State);
        if (self.is_number && !candidate.is_number()) || (is_state(offered) && !is_state(&self.name)) {
            return None;
        }
        let candidate_nouns = nouns_of(candidate, subject);
        let has_noun = candidate_nouns.iter().any(|noun| self.nouns.contains(noun));
        let mut score = 0;
        if self.name.is_same(offered) {
            score += if offered.nouns.is_empty() { 15 } else { 40 };
        }
        if has_noun {
            score += 35;
        } else if let Some(position) = self.documented.iter().position(|word| candidate_nouns.contains(word))
        {
            // Documentation first says what a value is, and later what it relates to, so early words count more.
            score += (34 - 2 * position as i32).max(10);
        }
        // A list of plain values, such as `allowed_colours`, usually lists the valid choices.
        if has_noun && candidate.is_list_item() {
            score += 30;
        }
        // `billingAddressId` suits a billing address better than a shipping address.
        let qualifiers = self.name.nouns.iter().rev().skip(1);
        let shared = qualifiers.filter(|noun| subject.contains(noun) || offered.nouns.contains(noun));
        score += 6 * shared.count() as i32;
        score += self.score_key_word(candidate);

        let unrelated = candidate.containers.iter().filter(|noun| !self.nouns.contains(noun)).count();
        score -=
            6 * unrelated as i32 + 8 * i32::from(candidate.is_listed) + 12 * i32::from(candidate.is_part);
        Some(score)
    }

    fn score_key_word(&self, candidate: &Candidate) -> i32 {
        let Some(offered) = candidate.name.key else { return 0 };
        let is_documented = self.documented.contains(&stem(offered.word));
        let agreement = match self.name.key {
            Some(wanted) if wanted.word == offered.word => 20,
            Some(wanted) if wanted.class == offered.class => 14,
            Some(_) => 4,
            // A text field whose name is only a noun more often takes a name than a number.
            None if !self.is_number && candidate.is_number() => 4,
            None => 14,
        };
        agreement + 5 * i32::from(is_documented) - offered.rank as i32 / 2
    }
}

/// Returns the nouns of the object that a candidate may identify.
fn nouns_of(candidate: &Candidate, subject: &[String]) -> Vec<String> {
    let name = &candidate.name;
    let mut nouns: Vec<String> = name.nouns.last().into_iter().cloned().collect();
    // `owner.login` and `owner.username` are about the owner, but `owner.repo_id` is about a repository.
    let is_own = name.key.is_some_and(|key| name.nouns.is_empty() || key.word == "username");
    if is_own {
        nouns.extend_from_slice(candidate.containers.get(..1).unwrap_or(subject));
    }
    nouns
}

/// Returns the words under which to index a candidate, so that [`Wanted::index_words`] finds it.
pub fn index_words(candidate: &Candidate, subject: &[String]) -> Vec<String> {
    with_key_word(nouns_of(candidate, subject), &candidate.name)
}

/// Adds the identifying word of a name, and removes duplicates.
fn with_key_word(mut words: Vec<String>, name: &Name) -> Vec<String> {
    words.extend(name.key.map(|key| stem(key.word)));
    words.sort();
    words.dedup();
    words
}

/// Returns how strongly the paths suggest that an operation creates or lists the objects of a resource.
pub fn affinity(operation: &OperationInfo, resource: &Resource) -> u32 {
    if resource.is_collection_of(operation) {
        return 60;
    }
    let has_same_noun =
        !operation.ends_in_variable() && resource.noun.is_some() && operation.noun() == resource.noun;
    if has_same_noun { 25 } else { 0 }
}
