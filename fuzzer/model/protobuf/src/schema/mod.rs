//! Collects descriptors from `.proto` files, descriptor sets and reflection.
//!
//! Real schemas have missing imports, files under several names, and options from plug-ins. So types are found by
//! name alone, options are never read, and a field whose type is unknown is left out.

mod index;
mod subset;
#[cfg(test)]
pub mod tests;

use std::collections::{BTreeSet, HashSet};

use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto, FileDescriptorSet};
use spanfuzz_ir::protobuf as wire;

pub use self::index::{Index, join, well_known_files};
use crate::Method;

const MAX_METHODS: usize = 4096;

/// The limit on the full name of a message or a service. The name is repeated in everything that it contains.
const MAX_NAME: usize = 1024;

/// The parser recurses for each level of braces.
const MAX_NESTING: usize = 64;

/// Services that come with gRPC itself. They are called only if there are no others.
const INFRASTRUCTURE: [&str; 3] = ["grpc.channelz.", "grpc.health.", "grpc.reflection."];

#[derive(Debug, Default)]
pub struct Schema {
    files: Vec<FileDescriptorProto>,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub why: String,
}

#[derive(Debug, Default)]
pub struct Methods {
    pub usable: Vec<Method>,
    /// The path of each unusable method, with the reason.
    pub skipped: Vec<(String, String)>,
    /// Types that are used but not defined.
    pub missing: BTreeSet<String>,
}

impl Schema {
    /// Returns true if the bytes start like a descriptor set: with a file, whose first field is its name.
    pub fn is_descriptor_set(head: &[u8]) -> bool {
        let name = || {
            let after_key = head.strip_prefix(b"\n")?;
            let mut file = &after_key[after_key.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1..];
            wire::next_field(&mut file).filter(|field| field.raw.starts_with(b"\n"))
        };
        name().is_some_and(|name| name.content.ends_with(b".proto") && !name.content.contains(&b'\n'))
    }

    /// Adds a `FileDescriptorSet`.
    pub fn add_set(&mut self, bytes: &[u8]) -> Result<(), String> {
        let set = FileDescriptorSet::decode(bytes).map_err(|error| error.to_string())?;
        set.file.into_iter().try_for_each(|file| self.add(file))
    }

    /// Adds a `.proto` file, and returns the names of its imports. If the file is itself only an import, its
    /// services do not belong to the target, and are dropped.
    pub fn add_source(&mut self, source: &str, is_import: bool) -> Result<Vec<String>, SyntaxError> {
        let source = as_proto3(source);
        let error = |at: usize, why: String| SyntaxError {
            line: source.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1,
            why,
        };
        if let Some(at) = too_deep_at(&source) {
            return Err(error(at, format!("it is nested more deeply than the limit of {MAX_NESTING}")));
        }
        let mut file = protox_parse::parse("", &source).map_err(|fault| {
            let span = fault.span().unwrap_or(source.len()..source.len());
            // Show the token escaped, since it may be invisible, such as a non-breaking space.
            let mut why = fault.to_string();
            if why == "invalid token"
                && let Some(token) = source.get(span.clone())
            {
                why += &format!(" `{:.40}`", token.escape_default().to_string());
            }
            error(span.start, why)
        })?;
        if is_import {
            file.service.clear();
        }
        let imports = std::mem::take(&mut file.dependency);
        self.add(file).map_err(|why| error(0, why))?;
        Ok(imports)
    }

    pub fn add(&mut self, file: FileDescriptorProto) -> Result<(), String> {
        let services = file.service.iter().map(|service| 1 + service.name().len());
        if file.package().len() + services.fold(longest_name(&file.message_type), usize::max) > MAX_NAME {
            return Err(format!("a full name in it is longer than the limit of {MAX_NAME} bytes"));
        }
        let is_same = |other: &&mut FileDescriptorProto| {
            (&other.package, &other.message_type, &other.enum_type)
                == (&file.package, &file.message_type, &file.enum_type)
        };
        match self.files.iter_mut().find(is_same) {
            Some(same) => same.service.extend(file.service),
            None => self.files.push(FileDescriptorProto { source_code_info: None, ..file }),
        }
        Ok(())
    }

    /// Keeps only the services whose full names satisfy `keep`.
    pub fn retain_services(&mut self, keep: impl Fn(&str) -> bool) {
        for FileDescriptorProto { package, service, .. } in &mut self.files {
            service.retain(|service| keep(&join(package.as_deref().unwrap_or_default(), service.name())));
        }
    }

    pub fn methods(&self) -> Methods {
        let index = Index::new(self.files.iter().chain(well_known_files()));
        let services = self.files.iter().enumerate().flat_map(|(position, file)| {
            file.service.iter().map(move |service| (position, join(file.package(), service.name()), service))
        });
        let is_own = |name: &str| !INFRASTRUCTURE.iter().any(|package| name.starts_with(package));
        let has_own = services.clone().any(|(_, name, _)| is_own(&name));
        let (mut methods, mut paths) = (Methods::default(), HashSet::new());
        for (file, name, service) in services.filter(|(_, name, _)| is_own(name) || !has_own) {
            for method in &service.method {
                let path = format!("/{name}/{}", method.name());
                if !paths.insert(path.clone()) {
                    continue;
                }
                let opened = if methods.usable.len() == MAX_METHODS {
                    Err(format!("the schema has more methods than the limit of {MAX_METHODS}"))
                } else {
                    Method::open(
                        subset::for_method(&index, file, service, method, &mut methods.missing).into(),
                    )
                };
                match opened {
                    Ok(method) => methods.usable.push(method),
                    Err(why) => methods.skipped.push((path, why)),
                }
            }
        }
        methods
    }
}

/// Returns the greatest length that these messages, with their nested messages, add to the name of their scope.
fn longest_name(messages: &[DescriptorProto]) -> usize {
    let length = |message: &DescriptorProto| 1 + message.name().len() + longest_name(&message.nested_type);
    messages.iter().map(length).max().unwrap_or(0)
}

/// Rewrites an `edition` line to proto3. The parser does not support editions, and the grammars differ in nothing
/// that matters here.
fn as_proto3(source: &str) -> String {
    let lines = source.split_inclusive('\n').map(|line| {
        let value =
            line.trim_start().strip_prefix("edition").and_then(|rest| rest.trim_start().strip_prefix('='));
        match value.and_then(|value| value.split_once(';')) {
            Some((edition, rest)) if edition.contains("20") => format!("syntax = \"proto3\";{rest}"),
            _ => line.to_owned(),
        }
    });
    lines.collect()
}

/// Returns the offset at which braces exceed the nesting limit. Braces in comments and strings are ignored.
fn too_deep_at(source: &str) -> Option<usize> {
    let (mut depth, mut rest) = (0_usize, source.as_bytes());
    let past =
        |rest: &[u8], end: &[u8]| memchr::memmem::find(rest, end).map_or(rest.len(), |at| at + end.len());
    while depth <= MAX_NESTING {
        let length = match rest {
            [] => return None,
            [b'/', b'/', ..] => past(rest, b"\n"),
            [b'/', b'*', inside @ ..] => 2 + past(inside, b"*/"),
            [quote @ (b'"' | b'\''), inside @ ..] => {
                let mut is_escaped = false;
                let is_end = |byte: &u8| {
                    let was_escaped = std::mem::take(&mut is_escaped);
                    is_escaped = *byte == b'\\' && !was_escaped;
                    *byte == b'\n' || (byte == quote && !was_escaped)
                };
                inside.iter().position(is_end).map_or(rest.len(), |at| at + 2)
            }
            [byte, ..] => {
                depth = (depth + usize::from(*byte == b'{')).saturating_sub(usize::from(*byte == b'}'));
                1
            }
        };
        rest = &rest[length..];
    }
    Some(source.len() - rest.len())
}
