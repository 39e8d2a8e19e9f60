//! What the names of fields and path segments suggest.
//!
//! These lists only rank guesses and make the guard stricter. They never prove anything.

use spanfuzz_ir::name::{is_among, stem, words};

use crate::shape::looks_variable;

/// The ways in which a field can identify an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyClass {
    /// An identifier that the service usually assigns.
    Id,
    /// A name that the client usually chooses.
    Name,
    /// Any other identifying value, such as a number within a parent.
    Code,
    /// It identifies a state of the object, and not the object.
    State,
}

/// The last words of identifying fields. Within a class, the likeliest come first.
const KEY_WORDS: [(KeyClass, &str); 4] = [
    (KeyClass::Id, "id uuid guid uid identifier pk"),
    (KeyClass::Name, "name login username slug key handle sku path email"),
    (KeyClass::Code, "number code no index ref reference"),
    (KeyClass::State, "etag revision rev version cursor"),
];

/// Fields that wrap the single object that a message describes.
const ENVELOPES: &str = "attributes body content created data item node payload record response result value";
/// Fields that wrap a list of objects.
const LISTS: &str = "edges embedded entries hits items list nodes records results rows values";
/// Path segments that say what to do with the collection before them.
const COLLECTION_VERBS: &str =
    "add all batch bulk create delete find get list new query remove save search update";

/// The last words of message types that stand for a whole object.
const HANDLE_TYPES: &str = "handle id key ref reference token";
/// Ordinary words that end in `id`, and must not be confused with a name such as `userid`.
const NOT_IDS: &str = "android fluid grid humid hybrid liquid paid rapid solid valid void";

/// A word that makes a field identify an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyWord {
    /// The word in the singular. All words of [`KeyClass::Id`] are spelled `id`.
    pub word: &'static str,
    pub class: KeyClass,
    /// Its position in its class. A lower rank is likelier to be a key.
    pub rank: usize,
}

impl KeyWord {
    /// Returns whether the field's values have a format of their own, so that an arbitrary word is invalid.
    pub fn has_format(self) -> bool {
        matches!(self.word, "email" | "path")
    }
}

/// Looks up a word in lower case, in the singular or the plural.
pub fn key_word(word: &str) -> Option<KeyWord> {
    let singular = word.strip_suffix('s').unwrap_or(word);
    for (class, list) in KEY_WORDS {
        if let Some((rank, known)) = list.split(' ').enumerate().find(|(_, known)| *known == singular) {
            return Some(KeyWord { word: if class == KeyClass::Id { "id" } else { known }, class, rank });
        }
    }
    None
}

/// Returns whether a field of this name holds IDs: `id`, `orderIds` and `userid` do, but `paid` does not.
pub fn is_id(name: &[u8]) -> bool {
    let Some(last) = words(name).pop() else { return false };
    let singular = last.strip_suffix('s').unwrap_or(&last);
    key_word(&last).is_some_and(|key| key.class == KeyClass::Id)
        || name.eq_ignore_ascii_case(b"id")
        || (singular.ends_with("id") && !NOT_IDS.split(' ').any(|ending| singular.ends_with(ending)))
}

/// Returns whether a message type of this name stands for a whole object, as `SessionHandle` does.
pub fn is_handle_type(name: &[u8]) -> bool {
    words(name).last().is_some_and(|word| is_among(word, HANDLE_TYPES))
}

/// Returns the segment that names the collection of a recorded path: `orders` in `/v1/orders/7` and in
/// `/orders/search`.
pub fn subject(path: &[u8]) -> Option<&[u8]> {
    let mut segments = path.rsplit(|&byte| byte == b'/');
    segments.find(|it| !it.is_empty() && !looks_variable(it) && !is_among(it, COLLECTION_VERBS))
}

/// Returns whether a field of this name wraps the single object that a message describes.
pub fn is_envelope(name: &str) -> bool {
    is_among(name, ENVELOPES)
}

/// Returns whether a field of this name only wraps an object or a list of objects.
pub fn is_wrapper(name: &str) -> bool {
    is_envelope(name) || is_among(name, LISTS)
}

/// Returns whether a path segment says what to do with the collection before it, as in `/orders/search`.
pub fn is_collection_verb(word: &str) -> bool {
    is_among(word, COLLECTION_VERBS)
}

/// Returns the stem of the noun in a path segment or a type: `order` for `orders`, `OrderList` and `ordersById`.
pub fn noun(name: &[u8]) -> Option<String> {
    let start = name.split(|byte| b".:".contains(byte)).next().unwrap_or_default();
    let words = words(start);
    let object = words.iter().take_while(|word| *word != "by" && *word != "with");
    object.filter(|word| !is_collection_verb(word)).last().map(|word| stem(word))
}

/// A field's name, split into its nouns and its identifying word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// The stems of its other words: `target` and `account` for `target_account_id`.
    pub nouns: Vec<String>,
    /// Its last word, if that is an identifying one.
    pub key: Option<KeyWord>,
}

impl Name {
    pub fn new(name: &[u8]) -> Self {
        let mut words = words(name);
        if words == ["if", "match"] {
            words = vec!["etag".into()];
        }
        words.retain(|word| word != "x");

        let mut key = words.last().and_then(|last| key_word(last));
        if let Some(last) = words.last_mut() {
            // Some names are written as one word: `username`, `filepath`.
            let ending =
                ["name", "path"].into_iter().find(|end| last.len() > end.len() + 2 && last.ends_with(end));
            if let Some(ending) = ending {
                last.truncate(last.len() - ending.len());
                key = key.or(key_word(ending));
            } else if key.is_some() {
                words.pop();
            }
        }
        Self { nouns: words.iter().map(|word| stem(word)).collect(), key }
    }

    /// Works like [`Name::new`], but also treats `token` as an identifying word. A token is not the key of an object,
    /// but a client sends it back in the same way.
    pub fn with_tokens(name: &[u8]) -> Self {
        let mut name = Self::new(name);
        if name.key.is_none() && name.nouns.pop_if(|last| last == "token").is_some() {
            name.key = Some(KeyWord { word: "token", class: KeyClass::Code, rank: usize::MAX });
        }
        name
    }

    /// Returns the identifying word, in the spelling of [`KeyWord::word`].
    pub fn word(&self) -> Option<&'static str> {
        self.key.map(|key| key.word)
    }

    pub fn shares_noun(&self, other: &Self) -> bool {
        self.nouns.iter().any(|noun| other.nouns.contains(noun))
    }

    pub fn class(&self) -> Option<KeyClass> {
        self.key.map(|key| key.class)
    }

    /// Returns whether the name suggests that the field identifies an object.
    pub fn identifies(&self) -> bool {
        self.class().is_some_and(|class| class != KeyClass::State)
    }

    /// Returns whether both are the same name, apart from the naming convention and the plural.
    pub fn is_same(&self, other: &Self) -> bool {
        self.nouns == other.nouns && self.word() == other.word()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_word_that_ends_in_id_is_not_an_id() {
        for name in ["id", "iD", "orderIds", "userid", "owner_uuid", "pk"] {
            assert!(is_id(name.as_bytes()), "{name}");
        }
        for name in ["paid", "isValid", "unpaid", "grids", "name", ""] {
            assert!(!is_id(name.as_bytes()), "{name}");
        }
    }
}
