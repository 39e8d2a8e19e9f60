//! Byte strings with parts that are known only when the script runs, and their shell syntax.
//!
//! Known bytes are written only inside single quotes, with octal escapes for anything but plain text. So the shell
//! executes nothing in them, and the script is safe to print.

use spanfuzz_observation::text::is_control_character;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Bytes(Vec<u8>),
    /// The value of a shell variable.
    Variable(String),
    /// The output of a command.
    Printed(String),
    /// Pieces that are piped through a filter.
    Filtered(Vec<Piece>, String),
}

/// Returns a command that prints the pieces and can be part of a pipeline. It can print any bytes.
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

/// Returns the pieces as one argument. An argument cannot contain a zero byte.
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
    str::from_utf8(bytes).ok().filter(|text| !text.contains(is_control_character))
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns a format string from which `printf` produces these bytes.
fn octal(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => r"\n".into(),
        b'\r' => r"\r".into(),
        b' '..=b'~' if !b"%\\'".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    bytes.iter().map(escape).collect()
}
