//! Reads the sections and symbols of a 64-bit little-endian ELF file, without loading the rest of it.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

const SECTION_HEADER: usize = 64;
const SYMBOL: usize = 24;

pub struct Elf<F> {
    file: F,
    headers: Vec<u8>,
    names: Vec<u8>,
}

impl<F: Read + Seek> Elf<F> {
    pub fn open(file: F) -> io::Result<Self> {
        let mut elf = Self { file, headers: Vec::new(), names: Vec::new() };
        let head = elf.read(0, 64)?;
        if !head.starts_with(b"\x7fELF\x02\x01") {
            return Err(io::Error::other("it is not a 64-bit little-endian ELF file"));
        }
        elf.headers =
            elf.read(number(&head[0x28..0x30]), number(&head[0x3c..0x3e]) * SECTION_HEADER as u64)?;
        let names = elf.headers.chunks_exact(SECTION_HEADER).nth(number(&head[0x3e..0x40]) as usize);
        let names = names.ok_or(ErrorKind::InvalidData)?;
        elf.names = elf.read(number(&names[24..32]), number(&names[32..40]))?;
        Ok(elf)
    }

    /// Returns a section's address, relative to the program's load address.
    pub fn address(&self, section: &str) -> Option<u64> {
        self.header(section).map(|header| number(&header[16..24]))
    }

    /// Returns a section's bytes, which are empty if there is no such section.
    pub fn content(&mut self, section: &str) -> io::Result<Vec<u8>> {
        let Some(header) = self.header(section) else { return Ok(Vec::new()) };
        self.read(number(&header[24..32]), number(&header[32..40]))
    }

    /// Returns the names and addresses of the symbols at the wanted addresses.
    pub fn symbols(&mut self, is_wanted: impl Fn(u64) -> bool) -> io::Result<Vec<(String, u64)>> {
        let symbols = self.content(".symtab")?;
        let names = self.content(".strtab")?;
        let wanted = symbols.chunks_exact(SYMBOL).filter_map(|symbol| {
            let address = Some(number(&symbol[8..16])).filter(|address| is_wanted(*address))?;
            Some((name_at(&names, &symbol[..4])?.to_owned(), address))
        });
        Ok(wanted.collect())
    }

    fn header(&self, section: &str) -> Option<&[u8]> {
        self.headers
            .chunks_exact(SECTION_HEADER)
            .find(|header| name_at(&self.names, &header[..4]) == Some(section))
    }

    fn read(&mut self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.by_ref().take(size).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

fn name_at<'a>(names: &'a [u8], offset: &[u8]) -> Option<&'a str> {
    std::ffi::CStr::from_bytes_until_nul(names.get(number(offset) as usize..)?).ok()?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    #[test]
    fn finds_a_symbol_of_this_program_within_its_section() {
        let mut elf = Elf::open(std::fs::File::open("/proc/self/exe").unwrap()).unwrap();
        let text = elf.address(".text").unwrap();
        assert!(elf.symbols(|address| address >= text).unwrap().iter().any(|(name, _)| name == "main"));
        assert!(elf.symbols(|address| address < text).unwrap().iter().all(|(name, _)| name != "main"));
        assert!(elf.content(".missing").unwrap().is_empty());
    }

    #[test]
    fn a_damaged_file_is_rejected_or_read_within_its_bounds() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let mut file = b"\x7fELF\x02\x01".to_vec();
            file.resize_with(512, || if random.u8(..12) == 0 { random.u8(..) } else { 0 });
            file[0x3c] = 4;
            if let Ok(content) = Elf::open(Cursor::new(&file)).and_then(|mut elf| elf.content("")) {
                assert!(content.len() <= file.len());
            }
        }
    }
}
