//! Opens an input as a stream, decompressing gzip and honouring a byte order mark.
//!
//! Input without a byte order mark passes through unchanged, because descriptor sets and stored seeds are binary.
//! Text is validated where it is consumed: by [`Source::text`] for a whole file, and by [`check_text`] for each entry
//! of a streamed one.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use crate::error::Problem;

/// The number of leading bytes that format detection looks at.
const HEAD: usize = 256 << 10;

/// The size limit of one line, one entry, or a file that must be read whole.
pub const MAX_PIECE: usize = 32 << 20;

/// The highest compression ratio accepted. Real logs reach about 20, very repetitive ones about 300, and the maximum
/// for Deflate is about 1,030.
const MAX_RATIO: u64 = 500;
const MAX_GZIP_LAYERS: usize = 2;

type Stream<'a> = Box<dyn Read + 'a>;

pub struct Source<'a> {
    reader: BufReader<Stream<'a>>,
    /// The number of the line that is read next.
    pub line: usize,
    /// The encoding of the file. The reader always returns UTF-8.
    pub encoding: &'static Encoding,
}

impl<'a> Source<'a> {
    /// Returns the source and a copy of its first bytes.
    pub fn open(raw: impl Read + 'a) -> Result<(Self, Vec<u8>), Problem> {
        let (start, mut stream) = peek(inflate(Box::new(raw))?, 3)?;
        let encoding = Encoding::for_bom(&start).map_or(UTF_8, |(encoding, _)| encoding);
        if encoding != UTF_8 {
            let (inner, decoder) = (BufReader::new(stream), Some(encoding.new_decoder()));
            stream = Box::new(Transcoded { inner, decoder, decoded: VecDeque::new() });
        }
        let (head, stream) = peek(stream, HEAD)?;
        let mut source = Self { reader: BufReader::with_capacity(1 << 16, stream), line: 1, encoding };
        let text = without_bom(&head);
        source.reader.read_exact(&mut vec![0; head.len() - text.len()])?;
        Ok((source, text.to_vec()))
    }

    /// Returns the buffered bytes. The result is empty only at the end of the input.
    pub fn buffered(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    pub fn advance(&mut self, count: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.reader.buffer()[..count]).count();
        self.reader.consume(count);
    }

    /// Calls `visit` with the number and the trimmed contents of each non-blank line.
    pub fn each_line(&mut self, mut visit: impl FnMut(usize, &[u8])) -> Result<(), Problem> {
        let mut line = Vec::new();
        while self.reader.by_ref().take(MAX_PIECE as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() > MAX_PIECE {
                return Err(too_large("the line").at_line(self.line));
            }
            // Concatenated files have byte order marks in the middle, and classic Mac files end lines with CR.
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

    /// Reads the whole file as text, with line endings normalised to LF.
    pub fn text(&mut self) -> Result<String, Problem> {
        let bytes = self.whole()?;
        let text = check_text(&bytes, 1, self.encoding)
            .map_err(|why| Problem::new(format!("{why}; save the file as UTF-8")))?;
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

/// Validates text that was read from a file in this encoding. The text starts on `first_line`.
pub fn check_text<'a>(
    text: &'a [u8],
    first_line: usize,
    encoding: &'static Encoding,
) -> Result<&'a str, String> {
    str::from_utf8(text).map_err(|error| {
        let line = first_line + memchr::memchr_iter(b'\n', &text[..error.valid_up_to()]).count();
        format!("invalid {} on line {line}", encoding.name())
    })
}

/// Converts a stream to UTF-8. A malformed sequence becomes an invalid byte, which [`check_text`] then reports.
/// `encoding_rs_io` would write U+FFFD instead, which a valid file may also contain.
struct Transcoded<'a> {
    inner: BufReader<Stream<'a>>,
    /// This is `None` after the end of the input.
    decoder: Option<Decoder>,
    decoded: VecDeque<u8>,
}

impl Read for Transcoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (input, mut output) = (self.inner.fill_buf()?, [0; 1024]);
            let is_last = input.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut output, is_last);
            self.inner.consume(read);
            self.decoded.extend(&output[..written]);
            match result {
                DecoderResult::Malformed(..) => self.decoded.push_back(0xff),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
        }
        self.decoded.read(buffer)
    }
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
                 if you trust it, unpack it first"
            )))
        });
    }
    Err(Problem::new(format!("it is compressed more than {MAX_GZIP_LAYERS} times")))
}

fn metered<'a>(inner: impl Read + 'a, check: impl Fn(u64) -> io::Result<()> + 'a) -> Stream<'a> {
    Box::new(Metered { inner, check, total: 0 })
}

/// A reader that calls `check` with the total number of bytes read so far, after each read.
struct Metered<R, F> {
    inner: R,
    check: F,
    total: u64,
}

impl<R: Read, F: Fn(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.total += count as u64;
        (self.check)(self.total)?;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_is_decoded_across_buffer_ends() {
        let text = "ab".to_owned() + &"é\u{1f600}".repeat(40_000);
        for unit in [u16::to_be_bytes, u16::to_le_bytes] {
            let bytes: Vec<u8> =
                "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect();
            assert!(Source::open(&bytes[..]).unwrap().0.text().unwrap() == text);
        }
    }
}
