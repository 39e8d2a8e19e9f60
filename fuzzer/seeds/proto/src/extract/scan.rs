//! Finds file descriptors among other bytes. Nothing marks the end of one, so it is taken to continue for as long
//! as the next bytes are a plausible field.

use memchr::memmem;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use spanfuzz_ir::protobuf as wire;

const ENDING: &[u8] = b".proto";
const MAX_NAME: usize = 512;

pub fn files(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut done = 0;
    memmem::find_iter(bytes, ENDING).filter_map(move |at| {
        let start = name_start(bytes, at + ENDING.len()).filter(|&start| start >= done)?;
        let length = length(&bytes[start..])?;
        done = start + length;
        Some(&bytes[start..done])
    })
}

/// Returns the start of the field that holds the file name which ends at `end`.
fn name_start(bytes: &[u8], end: usize) -> Option<usize> {
    let is_name = |&start: &usize| {
        let mut rest = &bytes[start..end];
        let is_readable =
            |name: &[u8]| str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
        bytes[start] == b'\n'
            && wire::next_field(&mut rest).is_some_and(|name| rest.is_empty() && is_readable(name.content))
    };
    (end.saturating_sub(MAX_NAME)..end - ENDING.len()).rev().find(is_name)
}

/// Returns the length of the descriptor at the start of `bytes`, or `None` if it defines nothing.
fn length(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes;
    let mut length = 0;
    let mut seen = FileDescriptorProto::default();
    let mut defines = false;
    while let Some(field) = wire::next_field(&mut rest)
        && let Ok(part) = FileDescriptorProto::decode(field.raw)
    {
        let is_import = |indices: &[i32]| indices.iter().all(|&at| (at as usize) < seen.dependency.len());
        // The numbers are those of `FileDescriptorProto`'s fields.
        let fits = match field.number {
            // Every generator writes the syntax last, except that the edition (14) may follow it.
            _ if seen.syntax.is_some() => field.raw[0] == 14 << 3 && seen.syntax() == "editions",
            1 => length == 0,
            2 => seen.package.is_none() && !defines && part.package().split('.').all(is_identifier),
            3 => !defines,
            4 => part.message_type.iter().all(|message| is_identifier(message.name())),
            5 => part.enum_type.iter().all(|members| is_identifier(members.name())),
            6 => part.service.iter().all(|service| is_identifier(service.name())),
            7 => part.extension.iter().all(|extension| is_identifier(extension.name())),
            8 => seen.options.is_none(),
            9 => part.source_code_info.as_ref().is_some_and(|info| !info.location.is_empty()),
            10 | 11 => is_import(&part.public_dependency) && is_import(&part.weak_dependency),
            12 => matches!(part.syntax(), "proto2" | "proto3" | "editions"),
            _ => false,
        };
        if !fits {
            break;
        }
        length += field.raw.len();
        match field.number {
            4..=7 => defines = true,
            9 => {}
            14 => break,
            _ => seen.merge(field.raw).ok()?,
        }
    }
    defines.then_some(length)
}

fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
