//! Builds the smallest subset of a schema that describes one method. Every step stores it, so it must be small.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use prost_reflect::prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::Type as FieldType;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, FileDescriptorSet, MessageOptions, MethodDescriptorProto, OneofDescriptorProto,
    ServiceDescriptorProto,
};

use super::index::{Index, Shape, Type, join};

/// Types are kept level by level, until they have about this many fields and members in total. The fields of the
/// remaining types are known only by number.
const REQUEST_FIELDS: usize = 400;
const RESPONSE_FIELDS: usize = 200;
const MAX_MEMBERS: usize = 256;

/// The limit on the fields of one message. The rest are known only by number.
const MAX_FIELDS: usize = 1000;

/// If a request has an `Any`, this many messages from the service's file are kept, so that it can be filled.
const MAX_PACKABLE: usize = 4;

struct Subset<'a> {
    index: &'a Index<'a>,
    missing: &'a mut BTreeSet<String>,
    kept: Vec<&'a Type<'a>>,
    by_name: HashMap<&'a str, &'a Type<'a>>,
    /// The new files, each with the index of the file that it is a subset of.
    files: Vec<(usize, FileDescriptorProto)>,
}

/// Returns a descriptor set with only this method. The names of undefined types are added to `missing`.
pub fn for_method<'a>(
    index: &'a Index<'a>,
    file: usize,
    service: &ServiceDescriptorProto,
    method: &MethodDescriptorProto,
    missing: &'a mut BTreeSet<String>,
) -> Vec<u8> {
    let mut subset = Subset { index, missing, kept: Vec::new(), by_name: HashMap::new(), files: Vec::new() };
    let package = index.files[file].package();
    let [input, output] = [method.input_type(), method.output_type()]
        .map(|name| subset.find(name, package, file).or(index.find(".google.protobuf.Empty", "", file)));
    subset.keep(input, REQUEST_FIELDS);
    if subset.by_name.contains_key("google.protobuf.Any") {
        subset.keep(packable(index, file), RESPONSE_FIELDS);
    }
    subset.keep(output, RESPONSE_FIELDS);
    for kept in subset.kept.clone() {
        subset.copy(kept);
    }

    let [input_type, output_type] = [input, output].map(|used| subset.reference(file, &used?.name));
    let method = MethodDescriptorProto { input_type, output_type, options: None, ..method.clone() };
    let service = ServiceDescriptorProto { name: service.name.clone(), method: vec![method], options: None };
    subset.file(file).service.push(service);
    FileDescriptorSet { file: subset.files.into_iter().map(|(_, file)| file).collect() }.encode_to_vec()
}

/// Returns candidates for an `Any`: first a type that every service can unpack, then the file's messages that are
/// not a request or a response.
fn packable<'a>(index: &'a Index<'a>, file: usize) -> impl Iterator<Item = &'a Type<'a>> {
    let source = index.files[file];
    let methods = source.service.iter().flat_map(|service| &service.method);
    let used = methods.flat_map(|method| [method.input_type(), method.output_type()]);
    let used: HashSet<&str> = used.filter_map(|name| name.rsplit('.').next()).collect();
    let own = source.message_type.iter().filter(move |message| !used.contains(message.name()));
    let own = own.take(MAX_PACKABLE).map(|message| format!(".{}", join(source.package(), message.name())));
    let names = [".google.protobuf.StringValue".to_owned()].into_iter().chain(own);
    names.filter_map(move |name| index.find(&name, "", file))
}

impl<'a> Subset<'a> {
    fn find(&mut self, name: &str, scope: &str, file: usize) -> Option<&'a Type<'a>> {
        let found = self.index.find(name, scope, file);
        if found.is_none() {
            self.missing.insert(name.trim_start_matches('.').into());
        }
        found
    }

    fn keep(&mut self, roots: impl IntoIterator<Item = &'a Type<'a>>, mut budget: usize) {
        let mut queue = VecDeque::from_iter(roots);
        while let Some(next) = queue.pop_front() {
            // A well-known type is useless without the types that it contains, so it is kept even over the budget.
            let is_well_known = next.name.starts_with("google.protobuf.");
            if self.by_name.contains_key(&*next.name) || (budget == 0 && !is_well_known) {
                continue;
            }
            self.by_name.insert(&next.name, next);
            self.kept.push(next);
            budget = budget.saturating_sub(match next.shape {
                Shape::Enum(members) => members.value.len().min(MAX_MEMBERS) / 2,
                Shape::Message(message) => {
                    let named =
                        message.field.iter().take(MAX_FIELDS).filter_map(|field| field.type_name.as_deref());
                    queue.extend(named.filter_map(|name| self.find(name, &next.name, next.file)));
                    message.field.len() + 1
                }
            });
        }
    }

    fn file(&mut self, position: usize) -> &mut FileDescriptorProto {
        let at = self.files.iter().position(|(from, _)| *from == position).unwrap_or_else(|| {
            let source = self.index.files[position];
            let file = FileDescriptorProto {
                name: Some(format!("{}.proto", self.files.len())),
                package: source.package.clone(),
                // An edition is treated as proto2, from which it differs only in defaults.
                syntax: source.syntax.clone().filter(|syntax| syntax == "proto3"),
                ..FileDescriptorProto::default()
            };
            self.files.push((position, file));
            self.files.len() - 1
        });
        &mut self.files[at].1
    }

    /// Returns the name by which a file refers to a type, and adds the import that it needs. Returns `None` if the
    /// type was not kept.
    fn reference(&mut self, from: usize, name: &str) -> Option<String> {
        let used = *self.by_name.get(name)?;
        let import = self.file(used.file).name().to_owned();
        let imports = &mut self.file(from).dependency;
        if used.file != from && !imports.contains(&import) {
            imports.push(import);
        }
        Some(format!(".{name}"))
    }

    fn copy(&mut self, kept: &Type) {
        let message = match kept.shape {
            Shape::Message(message) => Some(self.message(message, kept)),
            Shape::Enum(_) => None,
        };
        let file = self.file(kept.file);
        let top = (&mut file.message_type, &mut file.enum_type);
        let (messages, enums) = kept.outer.iter().fold(top, |(messages, _), name| {
            let outer = find_or_add(messages, name);
            (&mut outer.nested_type, &mut outer.enum_type)
        });
        if let Some(message) = message {
            let place = find_or_add(messages, message.name());
            place.field = message.field;
            place.oneof_decl = message.oneof_decl;
            place.options = message.options;
        } else if let Shape::Enum(members) = kept.shape {
            enums.push(without_aliases(members));
        }
    }

    fn message(&mut self, source: &DescriptorProto, kept: &Type) -> DescriptorProto {
        let mut copy = DescriptorProto { name: source.name.clone(), ..DescriptorProto::default() };
        for field in source.field.iter().take(MAX_FIELDS) {
            let Some(mut own) = self.field(field, kept) else { continue };
            if !field.proto3_optional()
                && let Some(at) = field.oneof_index
                && let Some(OneofDescriptorProto { name, .. }) = source.oneof_decl.get(at as usize)
            {
                if !copy.oneof_decl.iter().any(|oneof| oneof.name == *name) {
                    copy.oneof_decl.push(OneofDescriptorProto { name: name.clone(), options: None });
                }
                own.oneof_index =
                    copy.oneof_decl.iter().position(|oneof| oneof.name == *name).map(|at| at as i32);
            }
            copy.field.push(own);
        }
        if source.options.as_ref().is_some_and(MessageOptions::map_entry) && copy.field.len() == 2 {
            copy.options = Some(MessageOptions { map_entry: Some(true), ..MessageOptions::default() });
        }
        copy
    }

    fn field(&mut self, source: &FieldDescriptorProto, owner: &Type) -> Option<FieldDescriptorProto> {
        let (name, number, label) = (source.name.clone(), source.number, source.label);
        let mut copy =
            FieldDescriptorProto { name, number, label, r#type: source.r#type, ..Default::default() };
        if let Some(name) = &source.type_name {
            let used = self.index.find(name, &owner.name, owner.file)?;
            copy.type_name = Some(self.reference(owner.file, &used.name)?);
            copy.r#type.get_or_insert(match used.shape {
                Shape::Message(_) => FieldType::Message.into(),
                Shape::Enum(_) => FieldType::Enum.into(),
            });
        }
        Some(copy)
    }
}

/// Returns the message with this name, after adding an empty one if there is none.
fn find_or_add<'m>(messages: &'m mut Vec<DescriptorProto>, name: &str) -> &'m mut DescriptorProto {
    let at = messages.iter().position(|message| message.name() == name).unwrap_or_else(|| {
        messages.push(DescriptorProto { name: Some(name.into()), ..DescriptorProto::default() });
        messages.len() - 1
    });
    &mut messages[at]
}

fn without_aliases(source: &EnumDescriptorProto) -> EnumDescriptorProto {
    let mut numbers = HashSet::new();
    let members = source.value.iter().filter(|member| numbers.insert(member.number)).take(MAX_MEMBERS);
    let members = members.map(|member| EnumValueDescriptorProto { options: None, ..member.clone() });
    EnumDescriptorProto { name: source.name.clone(), value: members.collect(), ..Default::default() }
}
