//! Records the operands of the comparisons that a span makes, when its tag asks for them.
//!
//! The entry points here are called by the code from `wrapper/preload/reports.ll` that precedes each comparison.
//! They never allocate, because the allocator may be making the comparison.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::hash::BuildHasher;
use std::io::Write;
use std::sync::Mutex;
use std::{ptr, slice};

use crate::frames::Comparisons;
use crate::lock;

const MAX_COMPARISONS: usize = 4096;
const MAX_OF_SITE: u8 = 64;
const MAX_OPERAND: usize = 256;
const RECENT: usize = 256;
const MAX_BYTES: usize = 256 << 10;

const INTEGERS: u8 = 1;
const EQUAL: u8 = 2;
const CASE_BLIND: u8 = 6;
const FLOATS: u8 = 7;

thread_local! {
    static RECORDING: Cell<*const Mutex<Recorder>> = const { Cell::new(ptr::null()) };
    /// While a library compares on behalf of the user's code, this is the site of the user's call. Otherwise it is 0.
    static CALLER: Cell<u32> = const { Cell::new(0) };
}

/// Collects the comparisons for a span's next report.
pub struct Recorder {
    comparisons: Comparisons,
    digests: HashSet<u64>,
    by_site: HashMap<u32, u8>,
    /// Sites that are full, and numbers that were just compared. A hot loop finds its own here, and is spared the rest.
    full_sites: [u32; RECENT],
    recent_numbers: [(u32, u64, u64); RECENT],
}

impl Recorder {
    /// Calling this also makes the linker use the entry points below instead of their weak stubs.
    #[inline(never)]
    pub fn new() -> Self {
        Self {
            comparisons: Comparisons::with_capacity(MAX_BYTES),
            digests: HashSet::with_capacity(MAX_COMPARISONS + 1),
            by_site: HashMap::with_capacity(MAX_COMPARISONS + 1),
            full_sites: [0; RECENT],
            recent_numbers: [(0, 0, 0); RECENT],
        }
    }

    pub fn take(&mut self) -> Comparisons {
        self.digests.clear();
        self.by_site.clear();
        self.full_sites.fill(0);
        self.recent_numbers.fill((0, 0, 0));
        self.comparisons.take()
    }

    fn add(&mut self, site: u32, kind: u8, left: &[u8], right: &[u8]) {
        if left.len().max(right.len()) > MAX_OPERAND
            || self.digests.len() == MAX_COMPARISONS
            || !self.comparisons.has_room(left, right)
        {
            return;
        }
        let count = self.by_site.entry(site).or_default();
        if *count < MAX_OF_SITE
            && self.digests.insert(self.digests.hasher().hash_one((site, kind, left, right)))
        {
            *count += 1;
            self.comparisons.push(site, kind, left, right);
        }
        if *count == MAX_OF_SITE {
            self.full_sites[site as usize % RECENT] = site;
        }
    }

    fn may_want(&mut self, site: u32, [left, right]: [u64; 2]) -> bool {
        let mixed = (u64::from(site) ^ left << 20 ^ right << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let recent = &mut self.recent_numbers[(mixed >> 56) as usize % RECENT];
        self.full_sites[site as usize % RECENT] != site
            && std::mem::replace(recent, (site, left, right)) != (site, left, right)
    }
}

/// Starts recording this thread's comparisons, or stops if `recorder` is `None`.
///
/// # Safety
/// The recorder must live until the thread calls this again.
pub unsafe fn record(recorder: Option<&Mutex<Recorder>>) {
    RECORDING.set(recorder.map_or(ptr::null(), ptr::from_ref));
    CALLER.set(0);
}

/// Calls `add` with the site to report, if this thread is recording. Site 0 means a comparison inside a library.
fn with_recorder(site: u32, add: impl FnOnce(&mut Recorder, u32)) {
    let site = if site == 0 { CALLER.get() } else { site };
    // SAFETY: the caller of `record` keeps the recorder alive.
    if let (Some(recorder), 1..) = (unsafe { RECORDING.get().as_ref() }, site) {
        // The agent may share an instance of a generic function with the service, including its reporting calls.
        RECORDING.set(ptr::null());
        add(&mut lock(recorder), site);
        RECORDING.set(recorder);
    }
}

fn add_numbers<T: Display>(site: u32, kind: u8, bits: [u64; 2], left: T, right: T) {
    with_recorder(site, |recorder, site| {
        if !recorder.may_want(site, bits) {
            return;
        }
        let [mut first, mut second] = [[0; MAX_OPERAND]; 2];
        if let (Some(left), Some(right)) = (decimal(left, &mut first), decimal(right, &mut second)) {
            recorder.add(site, kind, left, right);
        }
    });
}

fn decimal(number: impl Display, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut free = &mut *buffer;
    write!(free, "{number}").ok()?;
    let unused = free.len();
    Some(&buffer[..buffer.len() - unused])
}

#[unsafe(no_mangle)]
extern "C" fn spanfuzz_compare_caller(site: u32) {
    if !RECORDING.get().is_null() {
        CALLER.set(site);
    }
}

#[unsafe(no_mangle)]
extern "C" fn spanfuzz_compare_integers(site: u32, signed: u32, left: i64, right: i64) {
    let bits = [left as u64, right as u64];
    match signed {
        0 => add_numbers(site, INTEGERS, bits, bits[0], bits[1]),
        _ => add_numbers(site, INTEGERS, bits, left, right),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn spanfuzz_compare_cases(site: u32, value: i64, cases: *const i64, count: usize) {
    // SAFETY: the cases are a constant array.
    let cases = unsafe { slice::from_raw_parts(cases, count) };
    for case in cases.iter() {
        add_numbers(site, INTEGERS, [value as u64, *case as u64], value, *case);
    }
}

#[unsafe(no_mangle)]
extern "C" fn spanfuzz_compare_floats(site: u32, left: f64, right: f64) {
    add_numbers(site, FLOATS, [left.to_bits(), right.to_bits()], left, right);
}

/// The bytes of `how` are, from the lowest: the kind of comparison, and the shape of each operand.
#[unsafe(no_mangle)]
unsafe extern "C" fn spanfuzz_compare_texts(
    site: u32,
    how: u32,
    left: *const u8,
    m: usize,
    right: *const u8,
    n: usize,
) {
    with_recorder(site, |recorder, site| {
        let [kind, left_shape, right_shape, _] = how.to_le_bytes();
        let [mut first, mut second] = [[0; 4]; 2];
        // SAFETY: the program is about to compare these, and the wrapper knows their types by its callee.
        let (left, right) =
            unsafe { (text(left_shape, left, m, &mut first), text(right_shape, right, n, &mut second)) };
        if matches!(kind, EQUAL | CASE_BLIND) && is_literal(left) && !is_literal(right) {
            recorder.add(site, kind, right, left);
        } else {
            recorder.add(site, kind, left, right);
        }
    });
}

/// Reads an operand by its shape, as `wrapper/src/compare.rs` numbers them.
///
/// # Safety
/// The pointer and the number must be the arguments in which an operand of this shape is passed.
unsafe fn text(shape: u8, pointer: *const u8, number: usize, buffer: &mut [u8; 4]) -> &[u8] {
    // SAFETY: the caller guarantees the shape, and the same compiler built the agent and the service.
    unsafe {
        match shape {
            0 if number > 0 => slice::from_raw_parts(pointer, number),
            1 => char::from_u32(number as u32).unwrap_or_default().encode_utf8(buffer).as_bytes(),
            2 => *pointer.cast::<&[u8]>(),
            3 => (*pointer.cast::<String>()).as_bytes(),
            4 => (*pointer.cast::<Cow<str>>()).as_bytes(),
            _ => &[],
        }
    }
}

/// Returns whether the text lies in the program's own image.
#[cfg(target_os = "linux")]
fn is_literal(text: &[u8]) -> bool {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _edata: u8;
    }
    (&raw const __ehdr_start..&raw const _edata).contains(&text.as_ptr())
}

/// This fallback lets an uninstrumented build link on any system.
#[cfg(not(target_os = "linux"))]
fn is_literal(_: &[u8]) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorder_keeps_each_comparison_once_within_its_limits_and_never_grows() {
        let mut recorder = Recorder::new();
        let room = |recorder: &Recorder| (recorder.digests.capacity(), recorder.by_site.capacity());
        let before = room(&recorder);
        let mut count = |sites: u32, values: u32, length: usize| {
            for (site, value) in (0..sites).flat_map(|site| (0..2 * values).map(move |n| (site, n / 2))) {
                recorder.add(site, EQUAL, &value.to_be_bytes(), &vec![0; length]);
            }
            assert_eq!(room(&recorder), before);
            recorder.take().count
        };
        assert_eq!(count(2, 3, MAX_OPERAND), 6);
        assert_eq!(count(2, 3, MAX_OPERAND + 1), 0);
        assert_eq!(count(2, 100, 1), 128);
        assert_eq!(count(5000, 1, 1), MAX_COMPARISONS);
        assert!((900..1024).contains(&count(5000, 1, MAX_OPERAND)));
    }
}
