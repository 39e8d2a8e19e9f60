//! Bytes of which some are known only when the script runs, and how the shell spells them.
//!
//! Known bytes are written only inside single quotes, and those that are not plain text as octal escapes. So
//! nothing in them is run, and the script is safe to print.

use spanfuzz_observation::text::steers;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Bytes(Vec<u8>),
    /// What a shell variable holds.
    Variable(String),
    /// What a command of the script prints.
    Printed(String),
    /// Pieces that go through a filter of the script.
    Filtered(Vec<Piece>, String),
}

/// A command that prints the pieces, and can stand in a pipeline. It carries any bytes.
pub fn command(pieces: &[Piece]) -> String {
    let print = |piece: &Piece| match piece {
        Piece::Bytes(bytes) => match plain(bytes) {
            Some(text) => format!("put {}", quote(text)),
            None => format!("printf -- '{}'", octal(bytes)),
        },
        Piece::Variable(name) => format!("put \"${name}\""),
        Piece::Printed(command) => command.clone(),
        Piece::Filtered(inner, filter) => format!("{} | {filter}", command(inner)),
    };
    match pieces {
        [] => "put ''".into(),
        [only] => print(only),
        _ => format!("{{ {}; }}", pieces.iter().map(print).collect::<Vec<_>>().join("; ")),
    }
}

/// The pieces as one argument. That cannot hold a zero byte.
pub fn word(pieces: &[Piece]) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Bytes(bytes) if let Some(text) = plain(bytes) => quote(text),
        Piece::Variable(name) => format!("\"${name}\""),
        other => format!("\"$({})\"", command(std::slice::from_ref(other))),
    };
    if pieces.is_empty() { "''".into() } else { pieces.iter().map(spell).collect() }
}

pub fn literal(bytes: impl AsRef<[u8]>) -> String {
    word(&[Piece::Bytes(bytes.as_ref().into())])
}

fn plain(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(steers))
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A format from which `printf` makes these bytes.
fn octal(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => r"\n".into(),
        b'\r' => r"\r".into(),
        b' '..=b'~' if !b"%\\'".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    bytes.iter().map(escape).collect()
}
