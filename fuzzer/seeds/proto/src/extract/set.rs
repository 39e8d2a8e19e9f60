//! Assembles the files that were found in a program into a descriptor set that other tools accept.
//!
//! A program may contain a file twice, store it under a name that its importers do not use, or lack one that only
//! defines options. So each file's imports are recomputed from the types that it uses. All other fields keep their
//! bytes.

use std::collections::{BTreeSet, HashSet};

use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};
use spanfuzz_ir::protobuf as wire;
use spanfuzz_protobuf::schema::{Index, join, well_known_files};

/// The fields of a file that are rewritten: its name, and its three lists of imports.
const NAME: u32 = 1;
const IMPORT: u32 = 3;
const REWRITTEN: [u32; 4] = [NAME, IMPORT, 10, 11];

#[derive(Debug, Default)]
pub struct Extract {
    /// A `FileDescriptorSet`, with each file after those that it imports.
    pub set: Vec<u8>,
    pub files: usize,
    /// The full name of each service, and how many methods it has.
    pub services: Vec<(String, usize)>,
    /// The name of each file that was left out, with the reason.
    pub left_out: Vec<(String, String)>,
}

struct File {
    bytes: Vec<u8>,
    descriptor: FileDescriptorProto,
    is_built_in: bool,
}

pub fn assemble(found: Vec<Vec<u8>>) -> Extract {
    let files = distinct(found);
    let index = Index::new(files.iter().map(|file| &file.descriptor));
    let imports: Vec<_> = (0..files.len()).map(|position| imports(&index, position)).collect();
    let mut extract = Extract::default();

    // Sort topologically: each round takes the files whose imports have all been taken.
    let mut order = Vec::new();
    let mut taken = HashSet::new();
    loop {
        let is_ready = |at: &usize| {
            !taken.contains(at)
                && imports[*at].as_ref().is_ok_and(|needed| needed.iter().all(|at| taken.contains(at)))
        };
        let ready: Vec<usize> = (0..files.len()).filter(is_ready).collect();
        if ready.is_empty() {
            break;
        }
        taken.extend(ready.iter().copied());
        order.extend(ready);
    }
    for (position, file) in files.iter().enumerate().filter(|(position, _)| !taken.contains(position)) {
        let why = imports[position].clone().err().unwrap_or("it needs a file that was left out".into());
        extract.left_out.push((file.descriptor.name().into(), why));
    }

    let mut wanted: HashSet<usize> = order.iter().copied().filter(|&at| !files[at].is_built_in).collect();
    for at in order.iter().rev() {
        if wanted.contains(at) {
            wanted.extend(imports[*at].iter().flatten());
        }
    }
    for at in order.into_iter().filter(|at| wanted.contains(at)) {
        let names = imports[at].iter().flatten().map(|&import| files[import].descriptor.name());
        extract.add(&files[at], names);
    }
    extract
}

impl Extract {
    fn add<'a>(&mut self, File { bytes, descriptor, .. }: &File, imports: impl Iterator<Item = &'a str>) {
        let mut file = Vec::new();
        wire::write_sized(NAME, descriptor.name().as_bytes(), &mut file);
        for import in imports {
            wire::write_sized(IMPORT, import.as_bytes(), &mut file);
        }
        let fields = wire::fields(bytes).unwrap_or_default().into_iter();
        file.extend(fields.filter(|field| !REWRITTEN.contains(&field.number)).flat_map(|field| field.raw));
        wire::write_sized(1, &file, &mut self.set);
        self.files += 1;
        for service in &descriptor.service {
            self.services.push((join(descriptor.package(), service.name()), service.method.len()));
        }
    }
}

/// Returns the files that were found and the well-known files, so that no two define the same symbol or have the
/// same name.
fn distinct(found: Vec<Vec<u8>>) -> Vec<File> {
    let mut found: Vec<File> = (found.into_iter())
        .filter_map(|bytes| Some((FileDescriptorProto::decode(&*bytes).ok()?, bytes)))
        .map(|(descriptor, bytes)| File { bytes, descriptor, is_built_in: false })
        .collect();
    // When there are two versions of a file, prefer the larger, which is probably the newer.
    found.sort_by_key(|file| std::cmp::Reverse(file.bytes.len()));
    let built_in = well_known_files().map(|file| File {
        bytes: file.encode_to_vec(),
        descriptor: file.clone(),
        is_built_in: true,
    });
    let mut files = Vec::new();
    let mut symbols = HashSet::new();
    let mut names = HashSet::new();
    for mut file in found.into_iter().chain(built_in) {
        let own = &file.descriptor;
        let defined: Vec<String> = (own.message_type.iter().map(|message| message.name()))
            .chain(own.enum_type.iter().map(|members| members.name()))
            .chain(own.service.iter().map(|service| service.name()))
            .chain(own.extension.iter().map(|extension| extension.name()))
            .map(|name| join(own.package(), name))
            .collect();
        if defined.iter().any(|symbol| symbols.contains(symbol)) {
            continue;
        }
        symbols.extend(defined);
        while !names.insert(file.descriptor.name().to_owned()) {
            file.descriptor.name = Some(format!("{}/{}", files.len(), file.descriptor.name()));
        }
        files.push(file);
    }
    files.sort_by(|a, b| a.descriptor.name.cmp(&b.descriptor.name));
    files
}

/// Returns the indices of the files that a file must import, or an error if a type that it uses is missing.
fn imports(index: &Index, position: usize) -> Result<BTreeSet<usize>, String> {
    let file = index.files[position];
    let methods = file.service.iter().flat_map(|service| &service.method);
    let mut used: Vec<&str> =
        methods.flat_map(|method| [method.input_type(), method.output_type()]).collect();
    add_used(&file.extension, &file.message_type, &mut used);
    let mut imports = BTreeSet::new();
    for name in used {
        let found = index.find(name, file.package(), position);
        imports.insert(found.ok_or_else(|| format!("the program lacks its type {name:?}"))?.file);
    }
    // Also keep the imports that define options, which are the files with extensions.
    let is_named = |other: &FileDescriptorProto| file.dependency.iter().any(|name| name == other.name());
    let others = index.files.iter().enumerate();
    imports
        .extend(others.filter(|(_, other)| !other.extension.is_empty() && is_named(other)).map(|(at, _)| at));
    imports.remove(&position);
    Ok(imports)
}

fn add_used<'a>(
    fields: &'a [FieldDescriptorProto],
    messages: &'a [DescriptorProto],
    used: &mut Vec<&'a str>,
) {
    used.extend(
        fields.iter().flat_map(|field| [&field.type_name, &field.extendee]).flatten().map(String::as_str),
    );
    for message in messages {
        add_used(&message.field, &message.nested_type, used);
        add_used(&message.extension, &[], used);
    }
}
