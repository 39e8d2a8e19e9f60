//! What a value names, going by the names and the path around it. The `id` in the answer to `POST /orders`, an
//! `orderId` and the segment after `/orders/` all name an order.

use spanfuzz_ir::Text;
use spanfuzz_ir::name::{is_among, stem, words};

use crate::description::{Operation, Piece, Place, variables};
use crate::sample::Slot;
use crate::schema::Schemas;

/// The last words of names that name an object, the likeliest first, and of those that name its state.
const NAMES: [&str; 9] = ["id", "name", "key", "slug", "code", "number", "sku", "handle", "ref"];
const STATES: [&str; 3] = ["etag", "revision", "version"];

/// Fields that only wrap what a message is about, and segments that say what to do with the one before.
const WRAPPERS: &str = "attributes content data embedded entries items list payload records response result \
                        results rows value values";
const VERBS: &str = "add all batch bulk create delete find get list new query remove save search update";

/// The least [`Meaning::fit`] of a value that names the same object in the same way.
pub const SURE: i32 = 45;

#[derive(Clone, Debug, Default)]
pub struct Meaning {
    /// The name, in no convention.
    pub key: String,
    /// How it names the object. A field that is called by a noun alone does not say.
    pub by: Option<&'static str>,
    /// The stems of what it may belong to.
    pub nouns: Vec<String>,
    /// The path of its collection, with `{}` for each variable.
    pub collection: Option<String>,
    /// Whether it belongs to what its operation is about.
    pub of_subject: bool,
    /// Whether it names one of several, as `target_account_id` does.
    pub has_role: bool,
}

/// What an operation is about.
pub struct Subject {
    pub nouns: Vec<String>,
    pub collection: String,
    pub ends_in_variable: bool,
}

impl Subject {
    pub fn of(operation: &Operation, schemas: &Schemas) -> Self {
        let segments = &operation.segments;
        let names = |pieces: &Vec<Piece>| noun(pieces).is_some();
        let end = segments.iter().rposition(names).map_or(0, |at| at + 1);
        // `POST /signup` may answer with a `User`.
        let answer = [200, 201].iter().find_map(|status| operation.answer(*status)?.content.first());
        let schema = answer.and_then(|(_, id)| schemas.merged(&[*id], None).name.clone());
        let named = schema.and_then(|name| words(&name).pop()).filter(|word| !is_among(word, WRAPPERS));
        let nouns =
            segments[..end].last().and_then(|it| noun(it)).into_iter().chain(named.map(|it| stem(&it)));
        let ends_in_variable =
            segments.iter().skip(end.saturating_sub(1)).any(|it| variables(it).next().is_some());
        Self { nouns: nouns.collect(), collection: shape(&segments[..end]), ends_in_variable }
    }
}

/// The last word of a segment's fixed start, unless that is a verb.
fn noun(pieces: &[Piece]) -> Option<String> {
    let Some(Piece::Fixed(fixed)) = pieces.first() else { return None };
    let words = words(fixed.split(['.', ':']).next()?.as_bytes());
    let object = words.iter().take_while(|word| *word != "by" && *word != "with");
    object.filter(|word| !is_among(word, VERBS)).last().map(|word| stem(word))
}

fn shape(segments: &[Vec<Piece>]) -> String {
    let shape = |pieces: &Vec<Piece>| match pieces.first() {
        Some(Piece::Fixed(fixed)) => words(fixed.as_bytes()).iter().map(|word| stem(word)).collect(),
        _ => "{}".to_owned(),
    };
    segments.iter().map(|pieces| format!("/{}", shape(pieces))).collect()
}

impl Meaning {
    /// Of a field in a request or an answer.
    pub fn of_field(name: &[u8], owner: Option<&Text>, subject: &Subject) -> Self {
        let mut words = match words(name) {
            words if words == ["if", "match"] => vec!["etag".into()],
            words if words == ["username"] => vec!["user".into(), "name".into()],
            words => words,
        };
        let (key, last) = (words.concat(), words.pop().unwrap_or_default());
        let by = match last.strip_suffix('s').unwrap_or(&last) {
            "uuid" | "guid" | "uid" | "identifier" | "pk" => Some("id"),
            word => NAMES.into_iter().chain(STATES).find(|name| *name == word),
        };
        let owner = owner.and_then(|owner| self::words(owner).pop()).filter(|word| !is_among(word, WRAPPERS));
        let noun = if by.is_some() { words.pop().filter(|word| word != "x").or(owner) } else { Some(last) };
        let (noun, has_role) = (noun.map(|noun| stem(&noun)), !words.is_empty());
        if noun.as_ref().is_none_or(|noun| by.is_some() && subject.nouns.contains(noun)) {
            let collection = Some(subject.collection.clone());
            return Self { key, by, nouns: subject.nouns.clone(), collection, of_subject: true, has_role };
        }
        Self { key, by, nouns: noun.into_iter().collect(), collection: None, of_subject: false, has_role }
    }

    pub fn of_slot(slot: &Slot, operation: &Operation, subject: &Subject) -> Self {
        let mut meaning = Self::of_field(&slot.name, slot.owner.as_ref(), subject);
        let holds = |pieces: &Vec<Piece>| variables(pieces).any(|name| *name == slot.name);
        let Some(at) = operation.segments.iter().position(holds).filter(|_| slot.place == Place::Path) else {
            return meaning;
        };
        // In `Shelves({code})`, the collection is in the variable's own segment.
        let before = &operation.segments[..at + usize::from(noun(&operation.segments[at]).is_some())];
        let collection = shape(before);
        if meaning.of_subject && collection != subject.collection && words(&slot.name).len() == 1 {
            meaning.nouns.clear();
        }
        meaning.nouns.extend(before.last().and_then(|pieces| noun(pieces)));
        Self { of_subject: collection == subject.collection, collection: Some(collection), ..meaning }
    }

    pub fn is_state(&self) -> bool {
        self.by.is_some_and(|by| STATES.contains(&by))
    }

    /// The headings under which to file it, and to look for its like.
    pub fn headings(&self) -> impl Iterator<Item = String> {
        self.nouns.iter().cloned().chain(self.collection.clone()).chain([format!("={}", self.key)])
    }

    /// How well an offered value suits this wanted one, if at all. [`SURE`] or more leaves little doubt.
    pub fn fit(&self, offered: &Self, in_path: bool) -> Option<i32> {
        let same_collection = self.collection.is_some() && self.collection == offered.collection;
        let same_noun = self.nouns.iter().any(|noun| offered.nouns.contains(noun));
        // A `first_name` or a `status` is in many answers, and names nothing.
        if !in_path && self.by != Some("id") && !offered.of_subject {
            return None;
        }
        let rank = NAMES.iter().position(|name| Some(*name) == offered.by).map(|rank| rank as i32);
        // The way of naming counts for most, but reaches `SURE` only together with the collection or the noun.
        let kind = match self.by {
            _ if self.key == offered.key => 42,
            Some(_) if self.by == offered.by => 40,
            None => 35 - rank?,
            Some(_) if in_path && !self.is_state() => 9 - rank?,
            Some(_) => return None,
        };
        let is_telling = self.key == offered.key && Some(&*self.key) != self.by;
        let belongs = 20 * i32::from(same_collection) + 15 * i32::from(same_noun);
        (belongs > 0 || is_telling).then_some(kind + belongs)
    }
}
