//! Finds, in one walk over a request, the objects and hosts that it names and its pinned fields.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanfuzz_api::shape::{fields_in_invalid_json, obvious_ids};
use spanfuzz_api::{Effect, Field, Kind, OperationInfo, Role, Segment, is_logout, is_removal};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::{Codec, MASK, Mark, Part, Reference, Step, Text, Value};

use crate::hosts;
use crate::name_cache::NameCache;

/// Where a value in a request comes from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin<'a> {
    /// It is written in the step.
    #[default]
    Literal,
    /// It is generated anew for each run.
    Fresh,
    /// It comes from an earlier response. The second field is the value that was recorded.
    Resolved(&'a Reference, &'a Value),
    /// It should have come from an earlier response, which lacks it. The recorded value is sent.
    Unresolved(&'a Reference),
}

impl<'a> Origin<'a> {
    pub fn reference(self) -> Option<&'a Reference> {
        match self {
            Self::Resolved(reference, _) | Self::Unresolved(reference) => Some(reference),
            Self::Literal | Self::Fresh => None,
        }
    }
}

/// What the API model shows about the object that a value names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModelEvidence {
    Unknown,
    /// The run has created it.
    Own,
    /// It may be somebody else's, but the request cannot change it.
    Harmless,
}

/// A value that names an object.
pub struct Mention<'a> {
    pub value: Value,
    pub id: Text,
    pub kind: Kind,
    pub origin: Origin<'a>,
    /// Its position in the step's tree. It has none if it is only a part of a node, and then cannot be replaced.
    pub position: Option<Vec<u32>>,
    /// The hash of its field's name. A variable of the path has none.
    pub key: Option<u64>,
    /// The index of its segment, if it is in the path.
    pub segment: Option<usize>,
    pub evidence: ModelEvidence,
}

impl Mention<'_> {
    pub fn is_in_path(&self) -> bool {
        self.key.is_none()
    }
}

#[derive(Default)]
pub struct Scan<'a> {
    /// Whether the method or the path has been mutated so that it may belong to another operation.
    pub leaves_operation: bool,
    pub logs_out: bool,
    pub has_password: bool,
    /// Whether it has a field such as `new_password`.
    pub has_other_password: bool,
    pub hosts: Vec<String>,
    /// The values of fields such as `_method`.
    pub method_overrides: Vec<Text>,
    /// The mentions in the path come first. A read has none.
    pub mentions: Vec<Mention<'a>>,
    /// The names that the request gives to what it creates.
    pub new_names: Vec<Mention<'a>>,
    /// Each pinned field, with the index of its pin.
    pub pinned: Vec<(usize, Mention<'a>)>,
}

/// What the seeds show about fields that hold an ID although their names do not say so.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct IdFields {
    /// The nouns that name a collection in some path.
    pub collections: BTreeSet<Kind>,
    /// The fields that take an ID from a response, by the hashes of their operation and their name.
    pub referring: BTreeMap<(u64, u64), Kind>,
}

impl IdFields {
    /// For example, `book=17` names a book if there is a path `/books/{id}`.
    fn object_kind(&self, operation: &OperationInfo, key: Field, value: &[u8]) -> Option<Kind> {
        let is_id = |kind: &Kind| {
            key.role == Role::Plain && self.collections.contains(kind) && value.iter().any(u8::is_ascii_digit)
        };
        self.referring.get(&(operation.hash, key.hash)).copied().or_else(|| key.kind.filter(is_id))
    }
}

/// What a node inherits from its ancestors.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    key: Option<Field>,
    /// The kind of object that the enclosing map describes, unless that is the subject of the request.
    owner: Option<Kind>,
    /// The template and the kind of the path variable that the node is in.
    variable: Option<(&'a str, Kind)>,
    segment: Option<usize>,
    pin: Option<usize>,
    origin: Origin<'a>,
    /// Whether the node was decoded from a text or comes from a response, and so is not in the step's tree.
    is_derived: bool,
    is_header: bool,
}

/// In its methods, `original` is the visited node again if that is in the step's tree, and otherwise `None`.
struct Walker<'a, 'w> {
    operation: &'a OperationInfo,
    bound: &'w Value,
    name_cache: &'w mut NameCache,
    id_fields: Option<&'w IdFields>,
    position: Vec<u32>,
    scan: Scan<'a>,
}

impl<'a> Scan<'a> {
    /// `bound` is the step's tree with its live values.
    pub fn new(
        step: &'a Step,
        bound: &Value,
        operation: &'a OperationInfo,
        name_cache: &mut NameCache,
        id_fields: Option<&IdFields>,
    ) -> Self {
        let position = Vec::with_capacity(16);
        let mut walker = Walker { operation, bound, name_cache, id_fields, position, scan: Self::default() };
        let root = Context::default();
        for (index, (name, node)) in (0..).zip(step.request.children()) {
            walker.position.clear();
            walker.position.push(index);
            match name.and_then(|name| Part::from_name(name)) {
                Some(Part::Method) => walker.visit_method(&node.bytes()),
                Some(Part::Path) => walker.visit_path(node, root),
                Some(Part::Headers) => {
                    walker.visit_node(node, Some(node), Context { is_header: true, ..root })
                }
                Some(Part::Query | Part::Body) => walker.visit_part(node, root),
                None => {}
            }
        }
        walker.scan
    }

    /// The indices of the pins that the request has fields for.
    pub fn pins(&self) -> impl Iterator<Item = usize> {
        self.pinned.iter().map(|(pin, _)| *pin)
    }
}

impl<'a> Walker<'a, '_> {
    /// Only the letters are compared, since a deliberately malformed method has other bytes among them.
    fn visit_method(&mut self, method: &[u8]) {
        let letters = method.iter().filter(|byte| byte.is_ascii_uppercase());
        self.scan.leaves_operation |= !letters.eq(self.operation.method().as_bytes());
    }

    fn visit_path(&mut self, mut node: &'a Value, context: Context<'a>) {
        let whole = self.live(node);
        loop {
            node = match node {
                Value::Marked(it) if !matches!(it.mark, Mark::Reference(_) | Mark::Fresh) => &it.value,
                Value::Encoded(it) if it.codec == Codec::Path => &it.tree,
                Value::List(segments) if self.position.len() > 1 => {
                    return self.visit_segments(segments, Some(segments), context);
                }
                _ => break,
            };
            self.position.push(0);
        }
        // The path is not a list of segments, because a mutation has flattened it or it comes from a response.
        let flat = whole.bytes();
        if *flat != *self.operation.path().as_bytes() || self.operation.variables().next().is_some() {
            match Codec::Path.decode(&flat) {
                Some(Value::List(segments)) => {
                    self.visit_segments(&segments, None, Context { is_derived: true, ..context })
                }
                _ => self.scan.leaves_operation = true,
            }
        }
    }

    fn visit_segments(&mut self, segments: &[Value], original: Option<&'a [Value]>, context: Context<'a>) {
        let template = &self.operation.segments;
        let is_read = self.operation.effect == Effect::Read;
        self.scan.leaves_operation |= !is_read && segments.len() != template.len();
        for (index, segment) in segments.iter().enumerate() {
            let variable = match template.get(index) {
                Some(Segment::Fixed(fixed)) if *segment.bytes() == **fixed => continue,
                Some(Segment::Variable { text, kind }) => Some((&**text, *kind)),
                _ => None,
            };
            if let Value::Text(text) = segment.bare()
                && !matches!(segment, Value::Marked(it) if matches!(it.mark, Mark::Reference(_)))
            {
                self.scan.logs_out |= is_logout(text);
                self.scan.leaves_operation |= is_read && is_removal(text);
            }
            let pins = &self.name_cache.pins;
            let pin =
                variable.and_then(|(text, kind)| pins.iter().position(|it| it.matches_segment(text, kind)));
            let count = |scan: &Scan| scan.mentions.len() + scan.pinned.len();
            let before = count(&self.scan);
            self.position.push(index as u32);
            let inner = Context { variable, segment: Some(index), pin, ..context };
            self.visit_node(segment, original.map(|segments| &segments[index]), inner);
            self.position.pop();
            // A write must keep its fixed segments, and each of its variables must name something.
            self.scan.leaves_operation |= !is_read && (variable.is_none() || count(&self.scan) == before);
        }
    }

    /// Visits a query or a body. A mutation may have flattened it into text, which is then decoded again.
    fn visit_part(&mut self, part: &'a Value, context: Context<'a>) {
        if let Value::Text(text) | Value::Bytes(text) = part.bare() {
            let tree = match infer(text) {
                tree @ Value::Encoded(_) => tree,
                _ if text.contains(&b'=') => Codec::Form.decode(text).unwrap_or_default(),
                _ => Value::default(),
            };
            self.visit_node(&tree, None, Context { is_derived: true, ..context });
        }
        self.visit_node(part, Some(part), context);
    }

    fn live(&self, node: &Value) -> Value {
        self.bound.at(&self.position).unwrap_or(node).clone()
    }

    fn visit_node(&mut self, node: &Value, original: Option<&'a Value>, context: Context<'a>) {
        match (node, original) {
            (Value::Marked(marked), _) if marked.mark == Mark::Secret => {
                self.visit_leaf(&Value::Null, context)
            }
            (_, Some(Value::Marked(marked))) if matches!(marked.mark, Mark::Reference(_) | Mark::Fresh) => {
                let live = self.live(node);
                let origin = match &marked.mark {
                    // A credential does not name an object.
                    _ if *marked.value.bytes() == *MASK.as_bytes() => {
                        return self.visit_leaf(&Value::Null, context);
                    }
                    Mark::Reference(reference) if live == *node => Origin::Unresolved(reference),
                    Mark::Reference(reference) => Origin::Resolved(reference, &marked.value),
                    _ => Origin::Fresh,
                };
                let context = Context { origin, ..context };
                match live.bare() {
                    tree @ (Value::List(_) | Value::Map(_)) if context.variable.is_none() => {
                        let inner = Context { origin: Origin::Literal, is_derived: true, ..context };
                        self.visit_node(tree, None, inner);
                    }
                    value => self.visit_leaf(value, context),
                }
            }
            (Value::Marked(marked), _) if matches!(marked.mark, Mark::Time { .. }) => {}
            (Value::Marked(_), _) => self.visit_children(node, original, context),
            (Value::Encoded(encoded), _) => {
                let is_text = matches!(
                    encoded.codec,
                    Codec::Url | Codec::Delimited { .. } | Codec::Pairs { .. } | Codec::Tokens | Codec::Path
                );
                let is_single_value =
                    context.pin.is_some() || (self.object_kind(b"", context).is_some() && !is_document(node));
                if is_single_value && !has_parts(node) {
                    return self.visit_leaf(node, context);
                }
                if is_text && !context.is_derived {
                    hosts::find(&self.live(node).bytes(), &mut self.scan.hosts);
                }
                self.visit_children(node, original, context);
            }
            (Value::List(_) | Value::Map(_), _) if context.variable.is_some() && !has_parts(node) => {
                self.visit_leaf(node, context);
            }
            (Value::List(_) | Value::Map(_), _) => self.visit_children(node, original, context),
            _ => self.visit_leaf(node, context),
        }
    }

    fn visit_children(&mut self, node: &Value, original: Option<&'a Value>, context: Context<'a>) {
        let mut original_children = original.map(Value::children);
        for (index, (name, child)) in (0..).zip(node.children()) {
            let original = original_children.as_mut().and_then(Iterator::next).map(|(_, child)| child);
            // An XML namespace is only a name, even if it looks like a URL.
            if name.is_some_and(|name| name.starts_with(b"@xmlns")) && child.has_mark(&Mark::Pinned) {
                continue;
            }
            // The `id` of a JSON-RPC request identifies the message.
            if name.is_some_and(|name| name == "id") && node.field("jsonrpc").is_some() {
                continue;
            }
            let mut inner = context;
            if let Some(name) = name
                && context.variable.is_none()
            {
                let key = self.name_cache.key(name);
                inner.owner = context.key.and_then(|key| key.kind).or(context.owner);
                inner.key = Some(key.field);
                inner.pin = key.pin;
                self.add_evident_ids(name, inner);
            }
            self.position.push(index);
            self.visit_node(child, original, inner);
            self.position.pop();
        }
    }

    fn visit_leaf(&mut self, value: &Value, context: Context<'a>) {
        let role = context.key.map_or(Role::Plain, |key| key.role);
        self.scan.has_password |= role == Role::Password;
        self.scan.has_other_password |= role == Role::OtherPassword;
        let is_read = self.operation.effect == Effect::Read;
        if let Some(pin) = context.pin
            && *value != Value::Null
        {
            self.scan.pinned.push((pin, self.mention(value, self.operation.kind, context)));
            return;
        }
        let text = match value {
            Value::Null | Value::Bool(_) if context.variable.is_none() => return,
            Value::Integer(_) if is_read || self.object_kind(b"1", context).is_none() => return,
            value => value.bytes(),
        };
        hosts::find(&text, &mut self.scan.hosts);
        if role == Role::Host {
            hosts::find_bare(&text, &mut self.scan.hosts);
        } else if role == Role::Method {
            self.scan.method_overrides.push(value.to_text());
        }
        if is_read {
            return;
        }
        if let Some(kind) = self.object_kind(&text, context) {
            let is_affix = |(template, _)| is_fixed_affix(template, &text);
            if context.origin != Origin::Literal || !context.variable.is_some_and(is_affix) {
                self.scan.mentions.push(self.mention(value, kind, context));
            }
            return;
        }
        if role == Role::Handle && context.owner.is_none() && !context.is_header {
            self.scan.new_names.push(self.mention(value, self.operation.kind, context));
        }
        self.add_evident_ids(&text, context);
        // A lenient parser may still read fields out of broken JSON.
        for (name, value) in fields_in_invalid_json(if text.contains(&b'"') { &text } else { b"" }) {
            let key = Some(self.name_cache.key(&name.into()).field);
            let inner = Context { key, origin: Origin::Literal, is_derived: true, ..context };
            if let Some(kind) = self.object_kind(value, inner) {
                self.scan.mentions.push(self.mention(&Value::text(value), kind, inner));
            }
        }
    }

    /// Adds the parts of a text that are IDs by their shape alone, such as UUIDs.
    fn add_evident_ids(&mut self, text: &[u8], context: Context<'a>) {
        let is_label = context.is_header || context.key.is_some_and(|key| key.role == Role::MessageId);
        if is_label || self.operation.effect == Effect::Read {
            return;
        }
        for id in obvious_ids(text) {
            let kind = context.key.and_then(|key| key.kind).unwrap_or(self.operation.kind);
            let inner = Context { is_derived: true, ..context };
            self.scan.mentions.push(self.mention(&Value::text(id), kind, inner));
        }
    }

    /// The kind of object that a value in this place names, if it names one.
    fn object_kind(&mut self, text: &[u8], context: Context) -> Option<Kind> {
        if let Some((_, kind)) = context.variable {
            return Some(kind);
        }
        let key = context.key?;
        let operation = self.operation;
        if operation.effect == Effect::Read || key.role == Role::MessageId {
            return None;
        }
        let owner = if context.is_header { None } else { context.owner };
        let kind = key.kind.or(owner).unwrap_or(operation.kind);
        // An update or a delete with no variable in its path may select its object by a field such as `name`.
        let is_selector = || {
            matches!(operation.effect, Effect::Change | Effect::Delete)
                && !context.is_header
                && kind == operation.kind
                && operation.variables().next().is_none()
        };
        if key.role == Role::Id || (key.role == Role::Handle && is_selector()) {
            return Some(kind);
        }
        self.id_fields.and_then(|fields| fields.object_kind(operation, key, text)).or_else(|| {
            let source_role = self.name_cache.source_role(context.origin.reference()?);
            matches!(source_role, Role::Id | Role::Handle).then_some(kind)
        })
    }

    fn mention(&self, value: &Value, kind: Kind, context: Context<'a>) -> Mention<'a> {
        Mention {
            value: value.clone(),
            id: value.to_text(),
            kind,
            origin: context.origin,
            segment: context.segment,
            evidence: ModelEvidence::Unknown,
            position: (!context.is_derived).then(|| self.position.clone()),
            key: context.variable.is_none().then(|| context.key.map_or(0, |key| key.hash)),
        }
    }
}

fn is_document(node: &Value) -> bool {
    matches!(node, Value::Encoded(it) if matches!(it.codec, Codec::Json | Codec::Xml | Codec::Form))
}

/// Whether a value is put together from live or fixed parts, such as `{id}.json`.
fn has_parts(node: &Value) -> bool {
    matches!(node, Value::Marked(it) if matches!(it.mark, Mark::Reference(_) | Mark::Fresh | Mark::Rare))
        || node.children().any(|(_, child)| has_parts(child))
}

/// Whether the text is a fixed part of a segment's template, as `json` is in `{id}.json`.
fn is_fixed_affix(template: &str, text: &[u8]) -> bool {
    let is_bare = template.starts_with('{') && template.ends_with('}');
    let mut fixed = template.split(['{', '}']).step_by(2);
    !is_bare && fixed.any(|part| part.trim_matches(|it: char| it.is_ascii_punctuation()).as_bytes() == text)
}
