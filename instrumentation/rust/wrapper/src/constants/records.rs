//! Finds the fields of a struct, as serde would read them.

use super::enums::{has_word, inside, restyle, setting};
use super::tokens::Token::{self, Group, Mark, Word};

/// How deeply lists and maps may nest in one type.
const MAX_NESTING: usize = 6;

/// A field's serialised name, and its type in the protocol's notation. A flattened field has no name.
pub type Field = (Vec<u8>, String);

pub fn fields(attributes: &[&[Token]], body: &[Token]) -> Vec<Field> {
    if !has_word(attributes, "Deserialize") {
        return Vec::new();
    }
    let style = setting(attributes, &["rename_all"]);
    let field = |tokens: &[Token]| {
        let colon = tokens.iter().position(|token| *token == Mark(':'))?;
        let Some(Word(name)) = tokens[..colon].last() else { return None };
        let attributes: Vec<_> = tokens[..colon].iter().filter_map(inside).collect();
        let name = match (setting(&attributes, &["rename"]), style) {
            _ if has_word(&attributes, "skip") || has_word(&attributes, "skip_deserializing") => return None,
            _ if has_word(&attributes, "flatten") => Vec::new(),
            (Some(renamed), _) => renamed.into(),
            (None, Some(b"UPPERCASE")) => name.to_ascii_uppercase().into(),
            (None, Some(b"lowercase") | None) => (*name).into(),
            (None, Some(style)) => {
                restyle(&name.split('_').map(capitalised).collect::<String>(), style).into()
            }
        };
        Some((name, shape(&tokens[colon + 1..], MAX_NESTING)))
    };
    between_commas(body).filter_map(field).collect()
}

fn capitalised(word: &str) -> String {
    word.char_indices()
        .map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

fn shape(tokens: &[Token], depth: usize) -> String {
    let open = tokens.iter().position(|token| *token == Mark('<'));
    let (head, arguments) = tokens.split_at(open.unwrap_or(tokens.len()));
    let arguments = arguments.get(1..arguments.len().saturating_sub(1)).unwrap_or_default();
    let last = || shape(between_commas(arguments).last().unwrap_or_default(), depth - 1);
    match head.last() {
        _ if depth == 0 => String::new(),
        Some(Group('[', _)) => "[".into(),
        Some(&Word(name)) => match name {
            "String" | "str" | "char" => "text".into(),
            "bool" => "boolean".into(),
            "f32" | "f64" => "real".into(),
            "usize" | "isize" => "integer".into(),
            _ if name.strip_prefix(['i', 'u']).is_some_and(|bits| bits.parse::<u8>().is_ok()) => {
                "integer".into()
            }
            "DateTime" | "OffsetDateTime" | "Timestamp" => "time".into(),
            "Option" | "Box" | "Arc" | "Rc" | "Cow" => last(),
            "Vec" | "VecDeque" | "HashSet" | "BTreeSet" => format!("[{}", last()),
            "HashMap" | "BTreeMap" | "IndexMap" => format!("{{{}", last()),
            _ => name.into(),
        },
        _ => String::new(),
    }
}

/// Splits at commas, except those inside angle brackets.
fn between_commas<'a, 'b>(tokens: &'a [Token<'b>]) -> impl Iterator<Item = &'a [Token<'b>]> {
    let mut depth = 0_usize;
    let parts = move |token: &Token| {
        depth = (depth + usize::from(*token == Mark('<'))).saturating_sub(usize::from(*token == Mark('>')));
        depth == 0 && *token == Mark(',')
    };
    tokens.split(parts).filter(|item| !item.is_empty())
}
