//! Mutators of dates, UUIDs and e-mail addresses. Their results stay close to the valid format.

use std::sync::Arc;

use spanfuzz_api::shape::is_uuid;
use spanfuzz_ir::{Mark, Value};

use super::text::change;
use crate::Site;
use crate::mutator::MutationContext;

const DATES: [&str; 10] = [
    "0000-01-01",
    "0001-01-01",
    "1677-09-21",
    "1969-12-31",
    "1970-01-01",
    "2023-02-29",
    "2024-02-29",
    "2038-01-20",
    "2262-04-12",
    "9999-12-31",
];

/// The times that may follow a date.
const TIMES: [&str; 10] = [
    "",
    "T00:00:00",
    "T24:00:00Z",
    "T23:59:60Z",
    "T23:59:59.999999999999Z",
    "T00:00:00+14:00",
    "T00:00:00-23:59",
    "T00:00:00+99:99",
    " 12:00:00",
    "T12:00Z",
];

/// None of these addresses can receive mail.
const ADDRESSES: [&str; 10] = [
    "a+b@example.test",
    "\"a b\"@example.test",
    "é@é.test",
    "A@EXAMPLE.TEST",
    "a@b@example.test",
    "@example.test",
    "a@",
    "a..b@example.test",
    "Ada <a@example.test>",
    "a@example.test,b@example.test",
];

pub fn shape(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        if starts_with_date(bytes) {
            let (range, part) = context.pick(&[(0..10, &DATES), (10..bytes.len(), &TIMES)]);
            bytes.splice(range, context.pick(part).bytes());
        } else if is_uuid(bytes) {
            *bytes = uuid(bytes, context);
        } else if is_address(bytes) {
            *bytes = context.pick(&ADDRESSES).into();
        }
    })
}

/// Moves a time that is relative to the run by between a second and some years, in either direction.
pub fn shift_time(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let Value::Marked(marked) = node else { return false };
    let Mark::Time { offset_ms } = &mut Arc::make_mut(marked).mark else { return false };
    let shift = 1000 << context.rng.u32(..28);
    *offset_ms = offset_ms.saturating_add(if context.rng.bool() { shift } else { -shift });
    true
}

fn starts_with_date(bytes: &[u8]) -> bool {
    let fits =
        |(at, byte): (usize, &u8)| if at == 4 || at == 7 { *byte == b'-' } else { byte.is_ascii_digit() };
    bytes.get(..10).is_some_and(|date| date.iter().enumerate().all(fits))
}

fn uuid(bytes: &[u8], context: &mut MutationContext) -> Vec<u8> {
    let all = |digit| bytes.iter().map(|&byte| if byte == b'-' { byte } else { digit }).collect();
    match context.rng.u8(..7) {
        0 => all(b'0'),
        1 => all(b'f'),
        2 => bytes.to_ascii_uppercase(),
        3 => bytes.iter().copied().filter(|&byte| byte != b'-').collect(),
        4 => [b"{", bytes, b"}"].concat(),
        5 => [b"urn:uuid:", bytes].concat(),
        // Change the version digit.
        _ => [&bytes[..14], &[context.pick(b"0178f")], &bytes[15..]].concat(),
    }
}

fn is_address(bytes: &[u8]) -> bool {
    let mut halves = bytes.split(|&byte| byte == b'@');
    matches!((halves.next(), halves.next(), halves.next()), (Some([_, ..]), Some(domain), None) if domain.contains(&b'.'))
}
