//! Finds types by name, in files that need not be consistent with each other.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto};

pub struct Index<'a> {
    pub files: Vec<&'a FileDescriptorProto>,
    /// The types by full name. Several files may define the same name.
    types: HashMap<String, Vec<Type<'a>>>,
}

pub struct Type<'a> {
    pub name: String,
    /// The index of its file in [`Index::files`].
    pub file: usize,
    /// The names of the enclosing messages, outermost first.
    pub outer: Vec<&'a str>,
    pub shape: Shape<'a>,
}

#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Message(&'a DescriptorProto),
    Enum(&'a EnumDescriptorProto),
}

/// Returns the files under `google/protobuf`, which come with every compiler.
pub fn well_known_files<'a>() -> impl Iterator<Item = &'a FileDescriptorProto> {
    static FILES: LazyLock<Vec<FileDescriptorProto>> =
        LazyLock::new(|| DescriptorPool::global().file_descriptor_protos().cloned().collect());
    FILES.iter()
}

pub fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

impl<'a> Index<'a> {
    pub fn new(files: impl IntoIterator<Item = &'a FileDescriptorProto>) -> Self {
        let mut index = Self { files: files.into_iter().collect(), types: HashMap::new() };
        for (position, file) in index.files.clone().into_iter().enumerate() {
            index.add(position, file.package(), &[], &file.message_type, &file.enum_type);
        }
        index
    }

    fn add(
        &mut self,
        file: usize,
        scope: &str,
        outer: &[&'a str],
        messages: &'a [DescriptorProto],
        enums: &'a [EnumDescriptorProto],
    ) {
        let shapes = messages.iter().map(|message| (message.name(), Shape::Message(message)));
        for (own, shape) in shapes.chain(enums.iter().map(|members| (members.name(), Shape::Enum(members)))) {
            let name = join(scope, own);
            if let Shape::Message(message) = shape {
                self.add(file, &name, &[outer, &[own]].concat(), &message.nested_type, &message.enum_type);
            }
            self.types.entry(name.clone()).or_default().push(Type {
                name,
                file,
                outer: outer.to_vec(),
                shape,
            });
        }
    }

    /// Resolves a type name as it is used in a scope of a file.
    pub fn find(&self, name: &str, scope: &str, file: usize) -> Option<&Type<'a>> {
        let defined = match name.strip_prefix('.') {
            Some(full) => self.types.get(full)?,
            None => {
                let scopes = scope.rmatch_indices('.').map(|(at, _)| &scope[..at]);
                let mut scopes = [scope].into_iter().chain(scopes).chain([""]);
                scopes.find_map(|scope| self.types.get(&join(scope, name)))?
            }
        };
        defined.iter().find(|found| found.file == file).or(defined.first())
    }
}
