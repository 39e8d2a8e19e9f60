//! Lists the single values that a write sends, each with its field and its origin.

use smallvec::SmallVec;
use spanfuzz_api::request::{self, find_node};
use spanfuzz_api::{OperationInfo, Segment};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::{Codec, Hint, MASK, Mark, Part, Step, Text, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::name_cache::{KeyInfo, NameCache};
use crate::scan::Origin;
use crate::value::is_text;

/// A scalar, an empty container, or a text that cannot be decoded.
pub struct Input<'a> {
    pub part: Part,
    /// What the name of the nearest field suggests.
    pub key: Option<KeyInfo>,
    /// Identifies the field within its operation. The items of a list share it.
    pub place: u64,
    /// Like `place`, but it changes with any byte of a name, and with the lists and encodings around the value.
    spelling: u64,
    /// How many named fields it is in.
    pub depth: u32,
    pub is_list_item: bool,
    /// Whether its name, or the name of a field around it, suggests a filter or a range.
    pub is_in_filter: bool,
    /// The value as it is sent.
    pub value: Value,
    /// The value as it is stored in the step.
    pub recorded: Value,
    pub origin: Origin<'a>,
    /// Whether a schema lists the value as an enum's member or an example.
    pub is_declared: bool,
    /// It is `None` if the value was decoded from a text, and so is not a node of the step's tree.
    location: Option<Location>,
}

struct Location {
    position: SmallVec<[u32; 12]>,
    /// The length of the part of `position` that leads to the nearest named field.
    field_length: usize,
}

impl Input<'_> {
    /// Whether it is something that a call could work on, and not a header or a switch.
    pub fn is_data(&self) -> bool {
        let is_empty_body = self.depth == 0 && matches!(self.value, Value::Map(_));
        self.part != Part::Headers && !matches!(self.value, Value::Bool(_)) && !is_empty_body
    }

    pub fn spelling(&self) -> u64 {
        self.spelling
    }

    /// Returns a hash that differs wherever a service could read the field or its stored value differently.
    pub fn exact_hash(&self) -> u64 {
        self.hash_with(&self.recorded)
    }

    pub fn hash_with(&self, value: &Value) -> u64 {
        xxh3_64_with_seed(&value.bytes(), self.spelling.wrapping_add(is_text(value).into()))
    }

    pub fn position(&self) -> Option<&[u32]> {
        self.location.as_ref().map(|location| &location.position[..])
    }

    /// The position of the map entry that holds the value.
    pub fn field_position(&self) -> Option<&[u32]> {
        let Location { position, field_length } = self.location.as_ref()?;
        if *field_length == 0 { None } else { Some(&position[..*field_length]) }
    }
}

/// What a node inherits from its ancestors.
#[derive(Clone, Copy)]
struct Context<'a> {
    part: Part,
    key: Option<KeyInfo>,
    place: u64,
    spelling: u64,
    depth: u32,
    is_list_item: bool,
    is_in_filter: bool,
    field_length: usize,
    hint: Option<&'a Hint>,
}

struct Walker<'a, 'w> {
    bound: &'w Value,
    names: &'w mut NameCache,
    position: SmallVec<[u32; 12]>,
    inputs: Vec<Input<'a>>,
}

/// Returns the inputs of a step, with those of the path first. `bound` is the step's tree with its live values.
/// Credentials and the headers that every client sends are left out.
pub fn inputs<'a>(
    step: &'a Step,
    bound: &Value,
    operation: &OperationInfo,
    names: &mut NameCache,
) -> Vec<Input<'a>> {
    let mut walker = Walker { bound, names, position: SmallVec::new(), inputs: Vec::with_capacity(8) };
    for (index, segment) in operation.segments.iter().enumerate() {
        if let Segment::Variable { .. } = segment {
            walker.visit_segment(step, index);
        }
    }
    for part in [Part::Query, Part::Headers, Part::Body] {
        if let Some(index) = part.index(&step.request) {
            walker.position.clear();
            walker.position.push(index);
            walker.visit_part(&step.request.entries()[index as usize].1, Context::new(part, 0));
        }
    }
    walker.inputs
}

impl Context<'_> {
    fn new(part: Part, index: usize) -> Self {
        let place = xxh3_64_with_seed(part.name().as_bytes(), index as u64);
        Self {
            part,
            key: None,
            place,
            spelling: place,
            depth: 0,
            is_list_item: false,
            is_in_filter: false,
            field_length: 0,
            hint: None,
        }
    }
}

impl<'a> Walker<'a, '_> {
    fn visit_segment(&mut self, step: &'a Step, index: usize) {
        let context = Context::new(Part::Path, index);
        if let Some(position) = request::tree_path_of_segment(&step.request, index)
            && let Some(node) = step.request.at(&position)
        {
            self.position = position.into();
            self.add_node(node, context);
        } else if let Some(text) = request::segments(self.bound).into_iter().nth(index) {
            self.add(Value::Text(text.clone()), Value::Text(text), Origin::Literal, None, context);
        }
    }

    /// A mutation may have flattened a query or a body into text, which is then decoded again.
    fn visit_part(&mut self, node: &'a Value, context: Context<'a>) {
        let (Value::Text(text) | Value::Bytes(text)) = node.bare() else { return self.visit(node, context) };
        match infer(text) {
            tree if is_structured(&tree) => self.visit_decoded(&tree, Origin::Literal, context),
            _ if text.contains(&b'=') && !text.starts_with(b"{") => {
                self.visit_decoded(&Codec::Form.decode(text).unwrap_or_default(), Origin::Literal, context);
            }
            _ if text.is_empty() => {}
            _ => self.visit(node, context),
        }
    }

    fn visit(&mut self, node: &'a Value, mut context: Context<'a>) {
        if let Value::Marked(marked) = node {
            match &marked.mark {
                Mark::Secret => return,
                Mark::Rare | Mark::Pinned if context.part == Part::Headers => return,
                Mark::Reference(_) | Mark::Fresh | Mark::Time { .. } => return self.add_node(node, context),
                Mark::Hint(hint) => context.hint = Some(hint),
                Mark::Rare | Mark::Pinned | Mark::Segments => {}
            }
        } else if !is_structured(node) {
            return self.add_node(node, context);
        }
        for (index, (name, child)) in (0..).zip(node.children()) {
            self.position.push(index);
            let inner = self.enter(node, name, context);
            self.visit(child, inner);
            self.position.pop();
        }
        self.add_if_empty(node, context);
    }

    /// Visits a tree that is not a part of the step's tree.
    fn visit_decoded(&mut self, node: &Value, origin: Origin<'a>, context: Context<'a>) {
        if !is_structured(node) {
            return self.add(node.bare().clone(), node.bare().clone(), origin, None, context);
        }
        for (name, child) in node.children() {
            let inner = self.enter(node, name, context);
            self.visit_decoded(child, origin, inner);
        }
    }

    fn enter(&mut self, parent: &Value, name: Option<&Text>, mut context: Context<'a>) -> Context<'a> {
        if let Some(name) = name {
            let key = self.names.key(name);
            context.key = Some(key);
            context.place = xxh3_64_with_seed(&key.field.hash.to_le_bytes(), context.place);
            context.spelling = xxh3_64_with_seed(name, context.spelling);
            context.depth += 1;
            context.is_list_item = false;
            context.is_in_filter |= key.is_filter;
            context.field_length = self.position.len();
            context.hint = None;
        } else if let Value::List(_) = parent {
            context.is_list_item = true;
            context.spelling = xxh3_64_with_seed(b"[", context.spelling);
        } else if let Value::Encoded(encoded) = parent {
            context.spelling = xxh3_64_with_seed(&[u8::from(encoded.codec == Codec::Json)], context.spelling);
        }
        context
    }

    fn add_if_empty(&mut self, node: &'a Value, context: Context<'a>) {
        if context.depth > 0 && node.children().next().is_none() {
            self.add_node(node, context);
        }
    }

    fn add_node(&mut self, node: &'a Value, context: Context<'a>) {
        let is_live = |node: &Value| matches!(node.outer_mark(), Some(Mark::Reference(_) | Mark::Fresh));
        let live = self.bound.at(&self.position).unwrap_or(node);
        let source = if node.children().next().is_some() { find_node(node, is_live) } else { None };
        let origin = match source {
            // A credential names no object.
            Some(source) if *source.bytes() == *MASK.as_bytes() => return,
            Some(Value::Marked(marked)) => match &marked.mark {
                Mark::Reference(reference)
                    if find_node(live, |it| request::own_reference(it).is_some()).is_some() =>
                {
                    Origin::Unresolved(reference)
                }
                Mark::Reference(reference) => Origin::Resolved(reference, &marked.value),
                _ => Origin::Fresh,
            },
            _ => Origin::Literal,
        };
        let location = Location { position: self.position.clone(), field_length: context.field_length };
        let value = live.bare().clone();
        if origin != Origin::Literal && value.children().next().is_some() && is_structured(&value) {
            return self.visit_decoded(&value, origin, context);
        }
        self.add(value, node.bare().clone(), origin, Some(location), context);
    }

    fn add(
        &mut self,
        value: Value,
        recorded: Value,
        origin: Origin<'a>,
        location: Option<Location>,
        context: Context<'a>,
    ) {
        let Context { part, key, place, spelling, depth, is_list_item, is_in_filter, hint, .. } = context;
        let is_declared = hint.is_some_and(|hint| hint.choices.iter().any(|choice| *choice.bare() == value));
        self.inputs.push(Input {
            part,
            key,
            place,
            spelling,
            depth,
            is_list_item,
            is_in_filter,
            value,
            recorded,
            origin,
            is_declared,
            location,
        });
    }
}

/// Whether a node holds fields or items, and is not one value in an encoding, as a URL or `a,b` is.
fn is_structured(node: &Value) -> bool {
    match node.bare() {
        Value::List(_) | Value::Map(_) => true,
        Value::Encoded(encoded) => match encoded.codec {
            Codec::Url | Codec::Path | Codec::Delimited { .. } | Codec::Tokens | Codec::Jwt => false,
            _ => is_structured(&encoded.tree),
        },
        _ => false,
    }
}
