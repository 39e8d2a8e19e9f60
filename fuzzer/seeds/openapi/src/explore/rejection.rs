//! Parses a rejection for the fields that it mentions, and suggests what to try next.

use spanfuzz_api::request::{FreshValue, fresh_values};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::{is_among, words};
use spanfuzz_ir::{Codec, Descend, Mark, Value};

use super::Attempt;
use crate::description::Place;
use crate::sample::{Field, Freshness, Override, Recipe, Slot, with_reserved_hosts};
use crate::schema::Kind;

/// The limits on the bytes of a rejection that are read, the named fields that are changed, and the values tried for
/// each.
const MAX_MESSAGE: usize = 2048;
const MAX_NAMED: usize = 3;
const MAX_OTHER_VALUES: usize = 3;

/// The maximum length of a string generated because a rejection mentions a length.
const MAX_LENGTH: i64 = 256;

/// Keys of generic error bodies. They do not refer to the request's own `title` or `code` field.
const ENVELOPE: &str = "code detail details error errors field instance loc message msg name path reason status \
                        timestamp title type";

/// Keys under which an error body echoes the request.
const ECHOES: &str = "input instance request stack trace url";

/// Words that may appear between "missing" or "required" and the field's name.
const FILLER: &str = "a an argument attribute body cookie field for header in is key missing of option param parameter \
                      property query request required the value was";

pub struct Rejection {
    pub status: u16,
    text: String,
    words: Vec<String>,
    /// The words that neither echo a request value nor vary between responses.
    stable_words: Vec<String>,
    /// The fresh values of the request, which the rejection may quote.
    fresh: Vec<FreshValue>,
}

impl Rejection {
    /// Parses the last response of an attempt. Returns `None` if there was none.
    pub fn new<R>(attempt: &Attempt<R>) -> Option<Self> {
        let reply = attempt.replies.last()?;
        let step = attempt.draft.sequence.steps.iter().find(|step| step.id == reply.step)?;
        let response = reply.response.as_ref()?;
        let mut text = String::new();
        match Codec::Json.decode(&response.body) {
            None => text += &String::from_utf8_lossy(&response.body),
            Some(body) => body.walk(|node, place| {
                let key = place.key.map(ToString::to_string).unwrap_or_default();
                let is = |list: &str| is_among(&key, list);
                if is(ECHOES) || (is("path") && node.bytes().starts_with(b"/")) || is("timestamp") {
                    return Descend::No;
                }
                if let Value::Text(said) = node {
                    text += &format!("{} {said}\n", if is(ENVELOPE) { "" } else { &key });
                }
                Descend::Yes
            }),
        }
        text.truncate(text.floor_char_boundary(MAX_MESSAGE));
        let mut sent = Vec::new();
        reply.sent.walk(|node, _| {
            if let Value::Text(value) = node {
                sent.extend(words(&value[..value.len().min(MAX_MESSAGE)]));
            }
            Descend::Yes
        });
        let plain =
            text.split(|c: char| !c.is_alphanumeric()).filter(|token| !token.contains(char::is_numeric));
        let stable_words =
            plain.flat_map(|token| words(token.as_bytes())).filter(|word| !sent.contains(word)).collect();
        let (words, fresh) = (words(text.as_bytes()), fresh_values(step, &reply.sent));
        Some(Self { status: response.status, text, words, stable_words, fresh })
    }

    /// Returns a value that is equal for rejections with the same cause.
    pub fn signature(&self) -> (u16, &[String]) {
        (self.status, &self.stable_words)
    }

    /// Returns the start of the text, on one line.
    pub fn message(&self) -> String {
        const LENGTH: usize = 200;
        self.text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LENGTH).collect()
    }

    /// Returns whether changing the request's values cannot help.
    pub fn is_final(&self) -> bool {
        matches!(self.status, 401 | 407 | 501)
    }

    /// Returns whether the cause is more likely an object or its state than a value.
    pub fn is_about_objects(&self) -> bool {
        matches!(self.status, 403 | 404 | 405 | 409 | 410 | 412 | 423)
    }

    /// Returns the fields whose names or values it mentions, most specific first.
    pub fn named<'f>(&self, fields: &'f [Field]) -> Vec<&'f Field> {
        let certainty = |field: &Field| {
            let name = words(&field.slot.name);
            let sent = field.scalar().filter(|it| Kind::of(it) == Kind::String).map(Value::to_text);
            let sent = sent.map(|planned| {
                self.fresh.iter().find(|it| it.recorded == planned).map_or(planned, |it| it.sent.to_text())
            });
            let is_quoted = sent.is_some_and(|sent| sent.len() > 4 && self.text.contains(&sent.to_string()));
            let is_named = !name.is_empty()
                && (self.words.windows(name.len()).any(|said| said == name)
                    || self.words.contains(&name.concat()));
            let is_whole = field.value.as_ref().is_some_and(|it| matches!(it.bare(), Value::Map(_)));
            (is_quoted || is_named).then_some((!is_quoted, is_whole, usize::MAX - name.len()))
        };
        let mut named: Vec<_> = fields.iter().filter_map(|field| Some((certainty(field)?, field))).collect();
        named.sort_by_key(|(certainty, _)| *certainty);
        named.into_iter().map(|(_, field)| field).collect()
    }

    /// Returns the recipes to try next, most promising first.
    pub fn next_recipes(&self, recipe: &Recipe, fields: &[Field], has_body: bool) -> Vec<Recipe> {
        let (named, mut next) = (self.named(fields), Vec::new());
        if self.status == 409 || any_of(&self.words, "already duplicate taken unique") {
            next.push(Recipe { freshness: Freshness::Texts, ..recipe.clone() });
        }
        if self.status == 406 {
            let accept = fields.iter().filter(|field| field.slot.name.eq_ignore_ascii_case(b"accept"));
            next.extend(accept.map(|field| recipe.with_override(&field.slot, Override::Omit)));
        }
        let (absent, present): (Vec<&Field>, Vec<&Field>) =
            named.iter().partition(|field| field.value.is_none());
        let mut with_absent = recipe.clone();
        for field in &absent {
            with_absent.overrides.entry(field.slot.clone()).or_insert(Override::Nth(0));
        }
        next.push(with_absent);
        if let Some(slot) =
            self.undescribed(fields, has_body).filter(|it| absent.is_empty() || it.owner.is_some())
        {
            next.push(Recipe { extras: [&recipe.extras[..], &[slot]].concat(), ..recipe.clone() });
        }
        for field in present.into_iter().take(MAX_NAMED) {
            let nth =
                if let Some(Override::Nth(nth)) = recipe.overrides.get(&field.slot) { nth + 1 } else { 1 };
            let mut suggested = self.suggested(field);
            suggested.retain(|value| !fields.iter().any(|it| *it.slot.name == *value.bytes()));
            let mut overrides: Vec<Override> = suggested.into_iter().map(Override::Set).collect();
            if !field.required {
                overrides.push(Override::Omit);
            }
            overrides.extend((nth..field.values).take(MAX_OTHER_VALUES).map(Override::Nth));
            next.extend(overrides.into_iter().map(|choice| recipe.with_override(&field.slot, choice)));
        }
        next.retain(|other| other != recipe);
        next
    }

    /// Returns values suggested by phrases such as `one of: red, green`, `at minimal 18` or `8 characters`. Otherwise,
    /// if the field's value was made unique, suggests the unmodified value.
    fn suggested(&self, field: &Field) -> Vec<Value> {
        let Some(sent) = &field.value else { return Vec::new() };
        let lower = self.text.to_ascii_lowercase();
        let numbers = self.words.iter().filter_map(|word| word.parse::<i64>().ok());
        let mut numbers =
            numbers.filter(|it| *it != i64::from(self.status) && Value::Integer(*it) != *sent.bare());
        let leads =
            ["one of", "allowed values", "valid values", "must be either", "should be '", "expected '"];
        let listed = leads.iter().find_map(|lead| Some(&self.text[lower.find(lead)? + lead.len()..]));
        let member = listed
            .and_then(|rest| tokens(rest).find(|it| !["are", "the", "following", "values"].contains(it)));
        match Kind::of(sent) {
            Kind::Integer | Kind::Number => {
                let around = |number: i64| [number, number.saturating_add(1), number - 1];
                numbers.take(2).flat_map(around).map(Value::Integer).collect()
            }
            Kind::String if let Some(member) = member => {
                vec![Value::text(with_reserved_hosts(member, false))]
            }
            Kind::String if !self.quoted(sent).is_empty() => self.quoted(sent),
            Kind::String if any_of(&self.words, "character characters chars digits length long") => {
                let filler = if any_of(&self.words, "digits") { "1234567890" } else { "Sample1text" };
                let length = numbers.find(|length| (1..=MAX_LENGTH).contains(length));
                let text =
                    |length| Value::text(filler.chars().cycle().take(length as usize).collect::<String>());
                length.map(text).into_iter().collect()
            }
            _ if self.status != 409 && sent.has_mark(&Mark::Fresh) => vec![sent.bare().clone()],
            Kind::Null | Kind::Boolean | Kind::String | Kind::Array | Kind::Object => Vec::new(),
        }
    }

    /// Returns the quoted words, as in `only 'move' or 'copy' is supported`, except the value that was sent.
    fn quoted(&self, sent: &Value) -> Vec<Value> {
        let in_quotes = self.text.split(['\'', '"', '`']).skip(1).step_by(2);
        let is_word = |text: &&str| {
            tokens(text).next() == Some(*text) && *text != "null" && *text.as_bytes() != *sent.bytes()
        };
        in_quotes.filter(is_word).take(MAX_OTHER_VALUES).map(Value::text).collect()
    }

    /// Finds a field that the rejection reports as missing and that the description lacks.
    fn undescribed(&self, fields: &[Field], has_body: bool) -> Option<Slot> {
        let tokens: Vec<&str> = tokens(&self.text).collect();
        let says = |word: &str| tokens.iter().position(|token| token.eq_ignore_ascii_case(word));
        let known =
            |token: &str| fields.iter().find(|field| words(&field.slot.name) == words(token.as_bytes()));
        // "missing config option: url" asks for a `url` in the map `config`.
        let is_map = |field: &&Field| field.kind == Kind::Object && field.slot.place == Place::Body;
        let owner =
            tokens.iter().find_map(|token| known(token).filter(is_map)).map(|field| field.slot.name.clone());
        let is_name = |token: &&&str| {
            let is_owner = owner.as_ref().is_some_and(|owner| words(owner) == words(token.as_bytes()));
            token.starts_with(char::is_alphabetic)
                && !is_among(token.to_ascii_lowercase(), FILLER)
                && !is_owner
        };
        let after = |at: usize| tokens[at..].iter().find(is_name);
        let before = |at: usize| tokens[..at].iter().rfind(is_name);
        let name = match (says("missing"), says("required")) {
            (Some(at), _) if at > 0 && tokens[at - 1] == "is" => before(at),
            (Some(at), _) => after(at),
            (None, at) => before(at?).or(after(at?)),
        }?;
        let place = if says("header").is_some() || (name.starts_with(['X', 'x']) && name.contains('-')) {
            Place::Header
        } else if says("query").is_some() || !has_body {
            Place::Query
        } else {
            Place::Body
        };
        let owner = if place == Place::Body { owner } else { None };
        known(name).is_none().then(|| Slot { place, owner, name: (*name).into() })
    }
}

/// Splits a text into words, preserving case. Long words are dropped because they may be secrets.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
        .filter(|it| (1..=32).contains(&it.len()))
}
