//! Opens an input as a stream of UTF-8, whatever its compression and encoding.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use crate::error::Problem;

/// A format is recognised by this much of its start.
const HEAD: usize = 256 << 10;

/// The most that is held of one line, one entry, or a file that can only be read whole.
pub const MAX_PIECE: usize = 32 << 20;

/// Real logs shrink to a twentieth or so, and very dull ones to a three-hundredth. Deflate tops out near 1,030.
const MAX_RATIO: u64 = 500;
const MAX_GZIP_LAYERS: usize = 2;

type Stream<'a> = Box<dyn Read + 'a>;

pub struct Source<'a> {
    reader: BufReader<Stream<'a>>,
    /// The number of the line that is read next.
    pub line: usize,
}

impl<'a> Source<'a> {
    /// The source, and a copy of its start.
    pub fn open(raw: impl Read + 'a) -> Result<(Self, Vec<u8>), Problem> {
        let (start, stream) = peek(inflate(Box::new(raw))?, 4)?;
        let stream: Stream = match start[..] {
            [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0] => Box::new(Utf16::new(stream, u16::from_le_bytes)),
            [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80] => Box::new(Utf16::new(stream, u16::from_be_bytes)),
            _ => stream,
        };
        let (head, stream) = peek(stream, HEAD)?;
        let mut source = Self { reader: BufReader::with_capacity(1 << 16, stream), line: 1 };
        let text = without_bom(&head);
        source.reader.read_exact(&mut vec![0; head.len() - text.len()])?;
        Ok((source, text.to_vec()))
    }

    /// What is buffered. It is empty only at the end.
    pub fn buffered(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    pub fn advance(&mut self, count: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.reader.buffer()[..count]).count();
        self.reader.consume(count);
    }

    /// Gives each line that is not blank, trimmed, with its number.
    pub fn each_line(&mut self, mut visit: impl FnMut(usize, &[u8])) -> Result<(), Problem> {
        let mut line = Vec::new();
        while self.reader.by_ref().take(MAX_PIECE as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() > MAX_PIECE {
                return Err(too_large("the line").at_line(self.line));
            }
            // Files that were joined have a byte order mark in the middle, and old ones end lines with CR alone.
            for part in without_bom(&line).trim_ascii_end().split(|&byte| byte == b'\r') {
                if !part.trim_ascii().is_empty() {
                    visit(self.line, part.trim_ascii());
                }
                self.line += 1;
            }
            line.clear();
        }
        Ok(())
    }

    pub fn whole(&mut self) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(MAX_PIECE as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_PIECE { Err(too_large("the file")) } else { Ok(bytes) }
    }

    /// All of a file that a person wrote, with every line ending as LF.
    pub fn text(&mut self) -> Result<String, Problem> {
        let text = String::from_utf8(self.whole()?).unwrap_or_else(|error| windows_1252(error.as_bytes()));
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

pub fn too_large(what: &str) -> Problem {
    Problem::new(format!("{what} is larger than the limit of {} MiB", MAX_PIECE >> 20))
}

fn without_bom(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix("\u{feff}".as_bytes()) {
        bytes = rest;
    }
    bytes
}

/// What an editor on Windows means by text that is not UTF-8.
fn windows_1252(bytes: &[u8]) -> String {
    const FROM_0X80: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let special = |byte: u8| FROM_0X80.chars().nth(usize::from(byte.checked_sub(0x80)?));
    bytes.iter().map(|&byte| special(byte).unwrap_or(char::from(byte))).collect()
}

fn peek(mut stream: Stream, count: usize) -> io::Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    stream.by_ref().take(count as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

fn inflate(raw: Stream) -> Result<Stream, Problem> {
    let packed = Rc::new(Cell::new(0));
    let counter = Rc::clone(&packed);
    let mut stream = metered(raw, move |total| {
        counter.set(total);
        Ok(())
    });
    for _ in 0..=MAX_GZIP_LAYERS {
        let (magic, rest) = peek(stream, 2)?;
        if magic != [0x1f, 0x8b] {
            return Ok(rest);
        }
        let packed = Rc::clone(&packed);
        stream = metered(MultiGzDecoder::new(rest), move |total| {
            if total <= (packed.get() * MAX_RATIO).max(8 << 20) {
                return Ok(());
            }
            Err(io::Error::other(format!(
                "it unpacks to over {MAX_RATIO} times its size, as a compression bomb does; \
                 if it is sound, unpack it first"
            )))
        });
    }
    Err(Problem::new(format!("it is compressed more than {MAX_GZIP_LAYERS} times over")))
}

/// A stream that shows `check` how much it has given so far.
fn metered<'a>(inner: impl Read + 'a, check: impl Fn(u64) -> io::Result<()> + 'a) -> Stream<'a> {
    struct Metered<R, F>(R, F, u64);

    impl<R: Read, F: Fn(u64) -> io::Result<()>> Read for Metered<R, F> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let Self(inner, check, total) = self;
            let count = inner.read(buffer)?;
            *total += count as u64;
            check(*total).map(|()| count)
        }
    }

    Box::new(Metered(inner, check, 0))
}

struct Utf16<'a> {
    inner: Stream<'a>,
    unit: fn([u8; 2]) -> u16,
    /// The first half of a pair whose second half is not read yet.
    held: Option<u16>,
    decoded: Cursor<String>,
}

impl<'a> Utf16<'a> {
    fn new(inner: Stream<'a>, unit: fn([u8; 2]) -> u16) -> Self {
        Self { inner, unit, held: None, decoded: Cursor::default() }
    }
}

impl Read for Utf16<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let mut bytes = Vec::new();
            self.inner.by_ref().take(1 << 16).read_to_end(&mut bytes)?;
            let read = bytes.as_chunks().0.iter().map(|&pair| (self.unit)(pair));
            let mut units: Vec<u16> = self.held.take().into_iter().chain(read).collect();
            self.held = units.pop_if(|last| (0xd800..0xdc00).contains(last));
            self.decoded = Cursor::new(String::from_utf16_lossy(&units));
        }
        self.decoded.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_is_decoded_across_buffer_ends() {
        let text = "ab".to_owned() + &"é\u{1f600}".repeat(40_000);
        for (mark, unit) in [("\u{feff}", u16::to_be_bytes as fn(u16) -> [u8; 2]), ("", u16::to_le_bytes)] {
            let bytes: Vec<u8> = mark.encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect();
            assert!(Source::open(&bytes[..]).unwrap().0.text().unwrap() == text);
        }
    }
}
