use std::io::Write;

use fastrand::Rng;
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use spanfuzz_ir::{Codec, Value};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

/// Returns a service, and its types in a file that it imports by another name. Neither has a syntax field to mark
/// its end.
fn files() -> [Vec<u8>; 2] {
    let service = "package shop; import 'vendor/types.proto'; import 'options.proto';
                   service Orders { rpc Place(.types.Order) returns (.google.protobuf.Empty); }";
    let types = format!("package types; message Order {{ optional string {} = 200; }}", "n".repeat(200));
    [("shop/orders.proto", service), ("types.proto", &types)].map(|(name, source)| {
        FileDescriptorProto { source_code_info: None, ..protox_parse::parse(name, source).unwrap() }
            .encode_to_vec()
    })
}

#[track_caller]
fn assert_complete(program: &[u8]) {
    let Extract { set, files, services, left_out } = extract(program);
    assert_eq!((files, services, left_out), (3, vec![("shop.Orders".into(), 1)], vec![]));
    let order = DescriptorPool::decode(&*set).unwrap().get_message_by_name("types.Order").unwrap();
    assert_eq!(order.get_field(200).unwrap().name().len(), 200);
}

/// Builds a class whose constants hold the bytes in two parts, with a long between them and a field name after them.
fn class(bytes: &[u8]) -> Vec<u8> {
    let mut class = b"\xca\xfe\xba\xbe\0\0\0\x34\0\x09".to_vec();
    let (first, second) = bytes.split_at(bytes.len() / 2);
    for (index, part) in [(2, first), (6, second), (8, b"Paid")] {
        let text: String = part.iter().map(|&byte| char::from(byte)).collect();
        let text = text.as_bytes().split(|&byte| byte == 0).collect::<Vec<_>>().join(&b"\xc0\x80"[..]);
        class.extend([8, 0, index, 1].into_iter().chain((text.len() as u16).to_be_bytes()).chain(text));
        class.extend(if index == 2 { &b"\x0512345678"[..] } else { b"" });
    }
    class
}

fn jar(entries: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut jar = ZipWriter::new(Cursor::new(Vec::new()));
    for (number, entry) in entries.into_iter().enumerate() {
        jar.start_file(number, SimpleFileOptions::default()).unwrap();
        jar.write_all(&entry).unwrap();
    }
    jar.finish().unwrap().into_inner()
}

#[test]
fn descriptors_are_found_among_any_other_bytes() {
    let ([service, types], mut rng) = (files(), Rng::with_seed(1));
    let gzipped = Value::encoded(Codec::Gzip, Value::Bytes(types.clone().into()), None).to_text();
    for round in 0..200 {
        let mut noise = || (0..rng.usize(..40)).map(|_| rng.u8(..128)).collect::<Vec<u8>>();
        let types = if round % 2 == 0 { &types[..] } else { &gzipped };
        assert_complete(
            &[&noise(), &service[..], &noise(), b"\n\x07a.proto", types, &noise(), &service].concat(),
        );
    }
}

#[test]
fn descriptors_are_found_in_the_classes_of_jars_in_a_jar() {
    let [service, types] = files().map(|file| class(&file));
    assert_complete(&[b"#!/bin/sh\n".to_vec(), jar([service, jar([types])])].concat());
}

#[test]
fn a_file_whose_types_are_missing_is_left_out() {
    let Extract { files, left_out, .. } = extract(&files()[0]);
    assert_eq!((files, &*left_out[0].0), (0, "shop/orders.proto"));
}

#[test]
fn a_damaged_program_still_gives_a_valid_set() {
    let ([service, types], mut rng) = (files(), Rng::with_seed(2));
    for intact in [class(&types), jar([class(&service)]), [service, types].concat()] {
        for _ in 0..100 {
            let mut bytes = intact.clone();
            bytes[rng.usize(..intact.len())] = rng.u8(..);
            bytes.truncate(rng.usize(..3 * intact.len()));
            assert!(prost_reflect::prost_types::FileDescriptorSet::decode(&*extract(&bytes).set).is_ok());
        }
    }
}
