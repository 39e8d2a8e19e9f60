//! Finds what matters in a request, in one walk: the objects and hosts that it names, and its pinned fields.

use spanfuzz_api::shape::{evident_ids, loose_fields};
use spanfuzz_api::{Effect, Kind, OperationInfo, Role, Segment, is_logout, is_removal};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Reference, Step, Text, Value};

use crate::lexicon::{Key, Lexicon, source_role};
use crate::{Seeded, hosts};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin<'a> {
    Written,
    Fresh,
    /// From an answer, with the value that was recorded.
    Answered(&'a Reference, &'a Value),
    /// It was to come from an answer, and its recorded value stands.
    Unanswered(&'a Reference),
}

impl<'a> Origin<'a> {
    pub fn reference(self) -> Option<&'a Reference> {
        match self {
            Self::Answered(reference, _) | Self::Unanswered(reference) => Some(reference),
            Self::Written | Self::Fresh => None,
        }
    }
}

/// What the API model can say for a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Unknown,
    /// It names an object that the run has created.
    Own,
    /// It may name another object, but the request cannot change that one.
    Harmless,
}

/// A value that names an object.
pub struct Mention<'a> {
    pub value: Value,
    pub id: Text,
    pub kind: Kind,
    pub origin: Origin<'a>,
    /// Its node in the step, unless it is part of a text or of an answer.
    pub at: Option<Vec<u32>>,
    /// The hash of its key. A segment of the path has none.
    pub key: Option<u64>,
    /// The position of its segment, if it is in the path.
    pub segment: Option<usize>,
    pub trust: Trust,
}

#[derive(Default)]
pub struct Survey<'a> {
    /// Its method or its path may be another operation's.
    pub strays: bool,
    pub logs_out: bool,
    pub has_password: bool,
    pub has_other_password: bool,
    pub hosts: Vec<String>,
    pub methods: Vec<Text>,
    /// Those of the path come first. A read has none.
    pub mentions: Vec<Mention<'a>>,
    /// The names that it gives to what it adds.
    pub names: Vec<Mention<'a>>,
    /// Each pinned field, with the number of its pin.
    pub pinned: Vec<(usize, Mention<'a>)>,
}

/// What a walk knows on its way down.
#[derive(Clone, Copy)]
struct Above<'a> {
    key: Option<Key>,
    /// What the map around the node is about, unless that is the request's subject.
    owner: Option<Kind>,
    /// The variable of the path that the node is in.
    variable: Option<(&'a str, Kind)>,
    segment: Option<usize>,
    pin: Option<usize>,
    origin: Origin<'a>,
    /// The node is not in the step's own tree.
    is_derived: bool,
    is_header: bool,
}

struct Walk<'a, 'w> {
    operation: &'a OperationInfo,
    bound: &'w Value,
    lexicon: &'w mut Lexicon,
    seeded: Option<&'w Seeded>,
    path: Vec<u32>,
    found: Survey<'a>,
}

/// `bound` is the step's tree with its live values.
pub fn survey<'a>(
    step: &'a Step,
    bound: &Value,
    operation: &'a OperationInfo,
    lexicon: &mut Lexicon,
    seeded: Option<&Seeded>,
) -> Survey<'a> {
    let (path, found) = (Vec::with_capacity(16), Survey::default());
    let mut walk = Walk { operation, bound, lexicon, seeded, path, found };
    let (key, owner, variable, segment, pin) = Default::default();
    let top = Above {
        key,
        owner,
        variable,
        segment,
        pin,
        origin: Origin::Written,
        is_derived: false,
        is_header: false,
    };
    for (index, (name, part)) in (0..).zip(step.request.children()) {
        walk.path.clear();
        walk.path.push(index);
        match name.map_or(&b""[..], |name| name) {
            b"method" => walk.method(&part.bytes()),
            b"path" => walk.route(part, top),
            b"headers" => walk.node(part, Some(part), Above { is_header: true, ..top }),
            b"query" | b"body" => walk.part(part, top),
            _ => {}
        }
    }
    walk.found
}

impl<'a> Walk<'a, '_> {
    /// A malformed method has a flaw among its letters.
    fn method(&mut self, method: &[u8]) {
        let letters = method.iter().filter(|byte| byte.is_ascii_uppercase());
        self.found.strays |= !letters.eq(self.operation.method.as_bytes());
    }

    fn route(&mut self, mut node: &'a Value, above: Above<'a>) {
        let whole = self.live(node);
        loop {
            node = match node {
                Value::Marked(it) if !matches!(it.mark, Mark::Reference(_) | Mark::Fresh) => &it.value,
                Value::Encoded(it) if it.codec == Codec::Path => &it.tree,
                Value::List(segments) if self.path.len() > 1 => {
                    return self.segments(segments, Some(segments), above);
                }
                _ => break,
            };
            self.path.push(0);
        }
        let flat = whole.bytes();
        if *flat != *self.operation.path.as_bytes() || self.operation.variables().next().is_some() {
            match Codec::Path.decode(&flat) {
                Some(Value::List(segments)) => {
                    self.segments(&segments, None, Above { is_derived: true, ..above })
                }
                _ => self.found.strays = true,
            }
        }
    }

    fn segments(&mut self, segments: &[Value], own: Option<&'a [Value]>, above: Above<'a>) {
        let (template, is_read) = (&self.operation.segments, self.operation.effect == Effect::Read);
        self.found.strays |= !is_read && segments.len() != template.len();
        for (index, segment) in segments.iter().enumerate() {
            let variable = match template.get(index) {
                Some(Segment::Fixed(fixed)) if *segment.bytes() == **fixed => continue,
                Some(Segment::Variable { text, kind }) => Some((&**text, *kind)),
                _ => None,
            };
            if let Value::Text(text) = segment.bare()
                && !matches!(segment, Value::Marked(it) if matches!(it.mark, Mark::Reference(_)))
            {
                self.found.logs_out |= is_logout(text);
                self.found.strays |= is_read && is_removal(text);
            }
            let pins = &self.lexicon.pins;
            let pin =
                variable.and_then(|(text, kind)| pins.iter().position(|it| it.is_for_segment(text, kind)));
            let named = |found: &Survey| found.mentions.len() + found.pinned.len();
            let before = named(&self.found);
            self.path.push(index as u32);
            self.node(
                segment,
                own.map(|own| &own[index]),
                Above { variable, segment: Some(index), pin, ..above },
            );
            self.path.pop();
            self.found.strays |= !is_read && (variable.is_none() || named(&self.found) == before);
        }
    }

    /// A mutation may have made flat text of a query or a body.
    fn part(&mut self, part: &'a Value, above: Above<'a>) {
        if let Value::Text(text) | Value::Bytes(text) = part.bare() {
            let tree = match infer(text) {
                tree @ Value::Encoded(_) => tree,
                _ => Codec::Form.decode(text).filter(|_| text.contains(&b'=')).unwrap_or_default(),
            };
            self.node(&tree, None, Above { is_derived: true, ..above });
        }
        self.node(part, Some(part), above);
    }

    fn live(&self, node: &Value) -> Value {
        self.bound.at(&self.path).unwrap_or(node).clone()
    }

    /// `own` is the same node if it is the step's.
    fn node(&mut self, node: &Value, own: Option<&'a Value>, above: Above<'a>) {
        match (node, own) {
            (Value::Marked(marked), _) if marked.mark == Mark::Secret => self.leaf(&Value::Null, above),
            (_, Some(Value::Marked(marked))) if matches!(marked.mark, Mark::Reference(_) | Mark::Fresh) => {
                let live = self.live(node);
                let origin = match &marked.mark {
                    // A credential is no object.
                    _ if *marked.value.bytes() == *MASK.as_bytes() => return self.leaf(&Value::Null, above),
                    Mark::Reference(reference) if live == *node => Origin::Unanswered(reference),
                    Mark::Reference(reference) => Origin::Answered(reference, &marked.value),
                    _ => Origin::Fresh,
                };
                let above = Above { origin, ..above };
                match live.bare() {
                    tree @ (Value::List(_) | Value::Map(_)) if above.variable.is_none() => {
                        self.node(tree, None, Above { origin: Origin::Written, is_derived: true, ..above });
                    }
                    value => self.leaf(value, above),
                }
            }
            (Value::Marked(marked), _) if matches!(marked.mark, Mark::Time { .. }) => {}
            (Value::Marked(_), _) => self.children(node, own, above),
            (Value::Encoded(encoded), _) => {
                let is_text = matches!(
                    encoded.codec,
                    Codec::Url | Codec::Delimited { .. } | Codec::Pairs { .. } | Codec::Tokens | Codec::Path
                );
                let is_one =
                    above.pin.is_some() || (self.kind_named(b"", above).is_some() && !is_document(node));
                if is_one && !has_parts(node) {
                    return self.leaf(node, above);
                }
                if is_text && !above.is_derived {
                    hosts::find(&self.live(node).bytes(), &mut self.found.hosts);
                }
                self.children(node, own, above);
            }
            (Value::List(_) | Value::Map(_), _) if above.variable.is_some() && !has_parts(node) => {
                self.leaf(node, above);
            }
            (Value::List(_) | Value::Map(_), _) => self.children(node, own, above),
            _ => self.leaf(node, above),
        }
    }

    fn children(&mut self, node: &Value, own: Option<&'a Value>, above: Above<'a>) {
        let mut own_children = own.map(Value::children);
        for (index, (name, child)) in (0..).zip(node.children()) {
            // An XML namespace is only a name, even if it looks like a URL.
            if name.is_some_and(|name| name.starts_with(b"@xmlns")) && child.has_mark(&Mark::Pinned) {
                own_children.as_mut().and_then(Iterator::next);
                continue;
            }
            let mut below = above;
            if let Some(name) = name.filter(|_| above.variable.is_none()) {
                let key = self.lexicon.key(name);
                below.owner = above.key.and_then(|key| key.kind).or(above.owner);
                (below.key, below.pin) = (Some(key), key.pin);
                self.evident(name, below);
            }
            self.path.push(index);
            self.node(child, own_children.as_mut().and_then(Iterator::next).map(|it| it.1), below);
            self.path.pop();
        }
    }

    fn leaf(&mut self, value: &Value, above: Above<'a>) {
        let role = above.key.map_or(Role::Plain, |key| key.role);
        self.found.has_password |= role == Role::Password;
        self.found.has_other_password |= role == Role::OtherPassword;
        let is_read = self.operation.effect == Effect::Read;
        if let Some(pin) = above.pin.filter(|_| *value != Value::Null) {
            let field = self.mention(value, self.operation.kind, above);
            return self.found.pinned.push((pin, field));
        }
        let text = match value {
            Value::Null | Value::Bool(_) if above.variable.is_none() => return,
            Value::Integer(_) if is_read || self.kind_named(b"1", above).is_none() => return,
            value => value.bytes(),
        };
        hosts::find(&text, &mut self.found.hosts);
        match role {
            Role::Host => hosts::find_bare(&text, &mut self.found.hosts),
            Role::Method => self.found.methods.push(value.to_text()),
            _ => {}
        }
        if is_read {
            return;
        }
        if let Some(kind) = self.kind_named(&text, above) {
            let is_affix = |(template, _): (&str, Kind)| is_affix(template, &text);
            if above.origin != Origin::Written || !above.variable.is_some_and(is_affix) {
                self.found.mentions.push(self.mention(value, kind, above));
            }
            return;
        }
        if role == Role::Handle && above.owner.is_none() && !above.is_header {
            self.found.names.push(self.mention(value, self.operation.kind, above));
        }
        self.evident(&text, above);
        let fields = loose_fields(if text.contains(&b'"') { &text } else { b"" });
        for (name, value) in fields {
            let key = Some(self.lexicon.key(&name.into()));
            let inner = Above { key, origin: Origin::Written, is_derived: true, ..above };
            if let Some(kind) = self.kind_named(value, inner) {
                self.found.mentions.push(self.mention(&Value::text(value), kind, inner));
            }
        }
    }

    fn evident(&mut self, text: &[u8], above: Above<'a>) {
        let is_label = above.is_header || above.key.is_some_and(|key| key.role == Role::Label);
        if is_label || self.operation.effect == Effect::Read {
            return;
        }
        for id in evident_ids(text) {
            let kind = above.key.and_then(|key| key.kind).unwrap_or(self.operation.kind);
            self.found.mentions.push(self.mention(
                &Value::text(id),
                kind,
                Above { is_derived: true, ..above },
            ));
        }
    }

    /// The kind of object that a value in this place names, if it names one.
    fn kind_named(&mut self, text: &[u8], above: Above) -> Option<Kind> {
        if let Some((_, kind)) = above.variable {
            return Some(kind);
        }
        let (key, operation) = (above.key?, self.operation);
        let subject = above.owner.filter(|_| !above.is_header).unwrap_or(operation.kind);
        let kind = key.kind.unwrap_or(subject);
        let is_address = || {
            matches!(operation.effect, Effect::Change | Effect::Remove)
                && !above.is_header
                && kind == operation.kind
                && operation.variables().next().is_none()
        };
        match key.role {
            _ if operation.effect == Effect::Read => None,
            Role::Id => Some(kind),
            Role::Handle if is_address() => Some(kind),
            Role::Label => None,
            _ => self.seeded.and_then(|seeded| seeded.kind_named(operation, key, text)).or_else(|| {
                let role = source_role(above.origin.reference()?, self.lexicon);
                matches!(role, Role::Id | Role::Handle).then_some(kind)
            }),
        }
    }

    fn mention(&self, value: &Value, kind: Kind, above: Above<'a>) -> Mention<'a> {
        Mention {
            value: value.clone(),
            id: value.to_text(),
            kind,
            origin: above.origin,
            segment: above.segment,
            trust: Trust::Unknown,
            at: (!above.is_derived).then(|| self.path.clone()),
            key: above.variable.is_none().then(|| above.key.map_or(0, |key| key.hash)),
        }
    }
}

fn is_document(node: &Value) -> bool {
    matches!(node, Value::Encoded(it) if matches!(it.codec, Codec::Json | Codec::Xml | Codec::Form))
}

/// Whether a value is put together from live or fixed parts, such as `{id}.json`.
fn has_parts(node: &Value) -> bool {
    let mut found = false;
    node.walk(|node, _| {
        found |= matches!(node, Value::Marked(it) if matches!(it.mark, Mark::Reference(_) | Mark::Fresh | Mark::Rare));
        Descend::Yes
    });
    found
}

/// Whether the text is a fixed part of a variable's segment, without the punctuation beside the variable.
fn is_affix(template: &str, text: &[u8]) -> bool {
    let is_bare = template.starts_with('{') && template.ends_with('}');
    let mut fixed = template.split(['{', '}']).step_by(2);
    !is_bare && fixed.any(|part| part.trim_matches(|it: char| it.is_ascii_punctuation()).as_bytes() == text)
}
