//! What the names of fields and path segments suggest.
//!
//! These lists order guesses and make the guard stricter. They never prove anything.

use spanfuzz_ir::name::{is_among, stem, words};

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

/// Fields that hold the one object that a message is about.
const ENVELOPES: &str = "attributes body content created data item node payload record response result value";
/// Fields that hold the objects that a message is about.
const LISTS: &str = "edges embedded entries hits items list nodes records results rows values";
/// Path segments that say what to do with the collection before them.
const COLLECTION_VERBS: &str =
    "add all batch bulk create delete find get list new query remove save search update";

/// A word that makes a field identify an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyWord {
    /// The word in the singular. All words of [`KeyClass::Id`] are spelled `id`.
    pub word: &'static str,
    pub class: KeyClass,
    /// Its position in its class. A lower rank is likelier to be a key.
    pub rank: usize,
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

/// Whether a field of this name holds the one object that a message is about.
pub fn is_envelope(name: &str) -> bool {
    is_among(name, ENVELOPES)
}

/// Whether a field of this name only wraps the object or the objects that a message is about.
pub fn is_wrapper(name: &str) -> bool {
    is_envelope(name) || is_among(name, LISTS)
}

/// Whether a path segment says what to do with the collection before it, as in `/orders/search`.
pub fn is_collection_verb(word: &str) -> bool {
    is_among(word, COLLECTION_VERBS)
}

/// The stem of the thing that a path segment or a type names: `order` for `orders`, `OrderList` and `ordersById`.
pub fn noun(name: &[u8]) -> Option<String> {
    let start = name.split(|byte| b".:".contains(byte)).next().unwrap_or_default();
    let words = words(start);
    let object = words.iter().take_while(|word| *word != "by" && *word != "with");
    object.filter(|word| !is_collection_verb(word)).last().map(|word| stem(word))
}

/// A field's name, taken apart.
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

    pub fn class(&self) -> Option<KeyClass> {
        self.key.map(|key| key.class)
    }

    /// Whether the name suggests that the field identifies an object.
    pub fn identifies(&self) -> bool {
        self.class().is_some_and(|class| class != KeyClass::State)
    }

    /// Whether both are the same name, in any convention and number.
    pub fn is_same(&self, other: &Self) -> bool {
        self.nouns == other.nouns && self.key.map(|key| key.word) == other.key.map(|key| key.word)
    }
}
