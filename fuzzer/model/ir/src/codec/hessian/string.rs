//! Hessian strings consist of UTF-16 code units. Each unit is encoded as UTF-8 separately, and lengths count units.

/// Takes `count` units from the front of `bytes`.
pub fn read_units(bytes: &mut &[u8], count: usize, units: &mut Vec<u16>) -> Option<()> {
    for _ in 0..count {
        let (first, continuation_bytes) = match *bytes.split_off_first()? {
            byte @ ..0x80 => (byte, 0),
            byte @ 0xc0..0xe0 => (byte & 0x1f, 1),
            byte @ 0xe0..0xf0 => (byte & 0x0f, 2),
            _ => return None,
        };
        let rest = bytes.split_off(..continuation_bytes)?;
        units.push(rest.iter().fold(first.into(), |unit, byte| unit << 6 | u16::from(byte & 0x3f)));
    }
    Some(())
}

/// Converts units to UTF-8. An unpaired surrogate keeps its three bytes.
pub fn from_units(units: Vec<u16>) -> Vec<u8> {
    let mut text = Vec::with_capacity(units.len());
    for decoded in char::decode_utf16(units) {
        match decoded {
            Ok(character) => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            Err(half) => write_units(&[half.unpaired_surrogate()], &mut text),
        }
    }
    text
}

/// Reverses [`from_units`]. A Java string cannot hold any other invalid UTF-8, so such bytes are read as Latin-1.
pub fn to_units(mut text: &[u8]) -> Vec<u16> {
    let mut units = Vec::with_capacity(text.len());
    while let Some(chunk) = text.utf8_chunks().next() {
        units.extend(chunk.valid().encode_utf16());
        text = &text[chunk.valid().len()..];
        if let [0xed, 0xa0..0xc0, 0x80..0xc0, ..] = text {
            read_units(&mut text, 1, &mut units);
        } else {
            units.extend(text.split_off_first().map(|&byte| u16::from(byte)));
        }
    }
    units
}

pub fn write_units(units: &[u16], out: &mut Vec<u8>) {
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for &unit in units {
        match unit {
            ..0x80 => out.push(unit as u8),
            0x80..0x800 => out.extend([0xc0 | (unit >> 6) as u8, tail(unit)]),
            _ => out.extend([0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)]),
        }
    }
}
