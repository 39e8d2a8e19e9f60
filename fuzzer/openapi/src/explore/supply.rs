//! The sequences that have succeeded, and the values that each offers to a step that comes after it.

use std::collections::{BTreeSet, HashMap, VecDeque};

use spanfuzz_ir::http::{Response, header_hops, json_hops};
use spanfuzz_ir::{Codec, Hop, Mark, Reference, Step, Text, Value};

use super::meaning::{Meaning, Subject};
use crate::description::{Link, Operation, Place};
use crate::read::keys_of;
use crate::sample::{Field, Slot, Tie};

/// An answer is searched this deep, and for this many values.
const MAX_LEVELS: usize = 4;
const MAX_SEARCHED: usize = 96;

/// This many offers are filed under one heading, and this many are tried for one slot.
const MAX_FILED: usize = 64;
const MAX_SOURCES: usize = 12;

/// Steps that all succeeded. No two steps of an exploration share an ID, and later ones have greater IDs, so that
/// prefixes are joined by sorting their steps.
pub struct Prefix {
    pub steps: Vec<Step>,
    pub offers: Vec<Offer>,
}

/// A value that a later step may take.
pub struct Offer {
    meaning: Meaning,
    origin: Origin,
    pub tie: Tie,
}

#[derive(Clone, PartialEq, Eq)]
enum Origin {
    /// The description says so, for this parameter of this operation.
    Linked(usize, Text),
    /// The answer to a write has it.
    Made,
    /// The request chose it.
    Named,
    /// The answer to a read has it.
    Read,
    /// It was in the path of a write, after which its object may accept what it did not before.
    Changed,
}

/// A prefix, and one of its offers.
pub type Source = (usize, usize);

/// A slot that may name an object.
pub struct Need {
    pub operation: usize,
    pub slot: Slot,
    pub meaning: Meaning,
}

impl Need {
    pub fn headings(&self) -> impl Iterator<Item = String> {
        self.meaning.headings().chain([link_heading(self.operation)])
    }
}

pub fn link_heading(operation: usize) -> String {
    format!("#{operation}")
}

impl Offer {
    /// As [`Meaning::fit`]. A link outweighs any likeness of names, and so does the same place in a path.
    pub fn fit(&self, need: &Need) -> Option<i32> {
        let (wanted, in_path) = (&need.meaning, need.slot.place == Place::Path);
        match &self.origin {
            Origin::Linked(operation, name) => {
                (*operation == need.operation && *name == need.slot.name).then_some(200)
            }
            Origin::Changed if in_path && wanted.collection == self.meaning.collection => Some(90),
            _ => wanted.fit(&self.meaning, in_path),
        }
    }

    /// An object of the sequence's own is better than one that others may change, and a short way than a long one.
    fn preference(&self) -> i32 {
        let origin = match self.origin {
            Origin::Linked(..) | Origin::Made => 30,
            Origin::Named => 25,
            Origin::Read => 0,
            Origin::Changed => -45,
        };
        origin + 5 * i32::from(self.meaning.of_subject)
    }
}

#[derive(Default)]
pub struct Supply {
    pub prefixes: Vec<Prefix>,
    filed: HashMap<String, Vec<Source>>,
    /// The prefix that adds to each collection.
    pub makers: HashMap<String, usize>,
}

/// A step that has succeeded.
pub struct Success<'a> {
    pub operation: &'a Operation,
    pub subject: &'a Subject,
    pub step: &'a Step,
    pub fields: &'a [Field],
    pub response: &'a Response,
    /// The response's body, decoded.
    pub body: Option<Value>,
}

impl Supply {
    pub fn add(&mut self, steps: Vec<Step>, success: &Success) -> usize {
        let (prefix, offers) = (self.prefixes.len(), success.offers());
        for (at, offer) in offers.iter().enumerate() {
            let headings: Vec<String> = match (&offer.origin, offer.meaning.by) {
                (Origin::Linked(operation, _), _) => vec![link_heading(*operation)],
                (Origin::Changed, _) if success.step.is_read() => Vec::new(),
                (Origin::Made | Origin::Read, None) => offer.meaning.headings().last().into_iter().collect(),
                _ => offer.meaning.headings().collect(),
            };
            for heading in headings {
                let filed = self.filed.entry(heading).or_default();
                filed.extend((filed.len() < MAX_FILED).then_some((prefix, at)));
            }
        }
        if matches!(&*success.operation.method, "POST" | "PUT") {
            self.makers.entry(success.subject.collection.clone()).or_insert(prefix);
        }
        self.prefixes.push(Prefix { steps, offers });
        prefix
    }

    pub fn offer(&self, (prefix, at): Source) -> &Offer {
        &self.prefixes[prefix].offers[at]
    }

    /// Where the value may come from, the likeliest first.
    pub fn sources(&self, need: &Need) -> Vec<Source> {
        let filed = need.headings().filter_map(|heading| self.filed.get(&heading)).flatten();
        let scored = filed.filter_map(|&source| {
            let (offer, steps) = (self.offer(source), self.prefixes[source.0].steps.len() as i32);
            Some((steps - offer.fit(need)? - offer.preference(), source))
        });
        scored.collect::<BTreeSet<_>>().into_iter().map(|(_, source)| source).take(MAX_SOURCES).collect()
    }
}

impl Success<'_> {
    fn offers(&self) -> Vec<Offer> {
        let origin = if self.step.is_read() { Origin::Read } else { Origin::Made };
        let answered = self.answered().into_iter().map(|(name, owner, hops)| Offer {
            meaning: Meaning::of_field(&name, owner.as_ref(), self.subject),
            origin: origin.clone(),
            tie: self.reference(hops),
        });
        let linked = self.operation.links.iter().filter_map(|link| {
            let origin = Origin::Linked(link.operation, link.parameter.clone());
            Some(Offer { meaning: Meaning::default(), origin, tie: self.linked(link)? })
        });
        linked.chain(self.fields.iter().filter_map(|field| self.sent(field))).chain(answered).collect()
    }

    fn reference(&self, hops: Vec<Hop>) -> Tie {
        Tie::Answer(Reference { step: self.step.id, hops })
    }

    fn sent(&self, Field { slot, value, .. }: &Field) -> Option<Offer> {
        let (value, meaning) = (value.as_ref()?, Meaning::of_slot(slot, self.operation, self.subject));
        let origin = match slot.place {
            Place::Path | Place::Body if value.has_mark(&Mark::Fresh) && meaning.of_subject => Origin::Named,
            Place::Path => Origin::Changed,
            _ => return None,
        };
        Some(Offer { meaning, origin, tie: Tie::Same(value.clone()) })
    }

    /// The numbers and texts of the answer, the outermost first, each with its name and its owner's.
    fn answered(&self) -> Vec<(Text, Option<Text>, Vec<Hop>)> {
        let mut found = Vec::new();
        // An answer that is only a value is the ID of what was made.
        let root = self.body.as_ref().map(|body| (body, None::<&Text>, None::<&Text>, json_hops()));
        let mut queue = VecDeque::from_iter(root);
        for _ in 0..MAX_SEARCHED {
            let Some((value, name, owner, hops)) = queue.pop_front() else { break };
            let onward = |hop| [&hops[..], &[hop]].concat();
            match value {
                Value::Integer(_) | Value::Text(_) if !value.bytes().is_empty() => {
                    found.push((name.cloned().unwrap_or("id".into()), owner.cloned(), hops));
                }
                _ if hops.len() > MAX_LEVELS + 1 => {}
                Value::List(items) => {
                    queue.extend(items.first().map(|it| (it, name, owner, onward(Hop::Index(0)))))
                }
                Value::Map(entries) => {
                    let entries = entries.iter().take(MAX_SEARCHED);
                    queue.extend(
                        entries.map(|(key, it)| (it, Some(key), name, onward(Hop::Field(key.clone())))),
                    );
                }
                _ => {}
            }
        }
        let segment =
            [Hop::Decode(Codec::Url), Hop::Field("path".into()), Hop::Decode(Codec::Path), Hop::Index(-1)];
        let location = [&header_hops("location")[..], &segment].concat();
        for (name, hops) in [("id", location), ("etag", header_hops("etag"))] {
            found.extend(self.response.follow(&hops).map(|_| (name.into(), None, hops)));
        }
        found
    }

    /// What a link's runtime expression stands for.
    fn linked(&self, Link { expression, .. }: &Link) -> Option<Tie> {
        let expression = expression.trim_matches(['{', '}']);
        if let Some(pointer) = expression.strip_prefix("$response.body") {
            let hops = keys_of(pointer.trim_start_matches('#')).map(|key| match key.parse() {
                Ok(index) => Hop::Index(index),
                Err(_) => Hop::Field(key.into()),
            });
            return Some(self.reference(json_hops().into_iter().chain(hops).collect()));
        }
        if let Some(name) = expression.strip_prefix("$response.header.") {
            return Some(self.reference(header_hops(name)));
        }
        let name = expression.strip_prefix("$request.")?.rsplit(['.', '/']).next()?;
        self.fields.iter().find(|field| field.slot.name == *name)?.value.clone().map(Tie::Same)
    }
}
