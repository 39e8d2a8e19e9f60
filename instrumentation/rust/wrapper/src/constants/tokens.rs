//! Splits Rust source into tokens, as far as is needed to find its literals. Any text is accepted.

/// Brackets that are nested deeper than this are read as plain punctuation.
const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A string or byte string, with its escapes resolved.
    Text(Vec<u8>),
    Integer(u128),
    Mark(char),
    /// The tokens between a pair of brackets.
    Group(char, Vec<Token<'a>>),
    /// A character or a floating-point number.
    Other,
}

pub fn read(mut source: &str) -> Vec<Token<'_>> {
    group(&mut source, 0)
}

fn group<'a>(rest: &mut &'a str, depth: usize) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    while let Some(first) = next_after_gap(rest) {
        let after = &rest[first.len_utf8()..];
        if first.is_alphanumeric() || first == '_' {
            tokens.push(word(rest));
            continue;
        }
        *rest = after;
        tokens.push(match first {
            '(' | '[' | '{' if depth < MAX_DEPTH => Token::Group(first, group(rest, depth + 1)),
            ')' | ']' | '}' if depth > 0 => break,
            '"' => Token::Text(quoted(rest, '"')),
            '\'' if after.starts_with('\\') || after.chars().nth(1) == Some('\'') => {
                quoted(rest, '\'');
                Token::Other
            }
            _ => Token::Mark(first),
        });
    }
    tokens
}

/// Skips white space and comments.
fn next_after_gap(rest: &mut &str) -> Option<char> {
    let mut comments = 0;
    loop {
        *rest = rest.trim_start();
        let first = rest.chars().next()?;
        *rest = match rest.get(..2) {
            Some("/*") => {
                comments += 1;
                &rest[2..]
            }
            Some("*/") if comments > 0 => {
                comments -= 1;
                &rest[2..]
            }
            _ if comments > 0 => &rest[first.len_utf8()..],
            Some("//") => rest.split_once('\n').map_or("", |(_, next)| next),
            _ => return Some(first),
        };
    }
}

/// Reads a name, a number, or a literal that starts like a name.
fn word<'a>(rest: &mut &'a str) -> Token<'a> {
    let word = take_while(rest, |c| c.is_alphanumeric() || c == '_');
    if word.starts_with(|c: char| c.is_ascii_digit()) {
        if rest.starts_with('.') && rest[1..].starts_with(|c: char| c.is_ascii_digit()) {
            *rest = &rest[1..];
            take_while(rest, |c| c.is_alphanumeric() || c == '_');
            return Token::Other;
        }
        return integer(word).map_or(Token::Other, Token::Integer);
    }
    if ["r", "br", "cr"].contains(&word) && rest.trim_start_matches('#').starts_with('"') {
        let end = format!("\"{}", take_while(rest, |c| c == '#'));
        let (text, after) = rest[1..].split_once(&end).unwrap_or_default();
        *rest = after;
        return Token::Text(text.into());
    }
    if ["b", "c"].contains(&word)
        && let Some(after) = rest.strip_prefix('"')
    {
        *rest = after;
        return Token::Text(quoted(rest, '"'));
    }
    Token::Word(word)
}

fn integer(word: &str) -> Option<u128> {
    let digits = word.split(['i', 'u']).next()?.replace('_', "");
    let mut prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)].into_iter();
    let (digits, radix) = prefixes.find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))?;
    u128::from_str_radix(digits, radix).ok()
}

/// Reads up to and including the closing quote.
fn quoted(rest: &mut &str, quote: char) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        bytes.extend(take_while(rest, |c| c != quote && c != '\\').bytes());
        if take_one(rest) != Some('\\') {
            return bytes;
        }
        match take_one(rest) {
            Some('x') => {
                let digits: String = (0..2).filter_map(|_| take_one(rest)).collect();
                bytes.extend(u8::from_str_radix(&digits, 16));
            }
            Some('u') => {
                let digits = take_while(rest, |c| c != '}').trim_start_matches('{');
                take_one(rest);
                let character = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
                bytes.extend(String::from_iter(character).bytes());
            }
            Some('\n' | '\r') => *rest = rest.trim_start(),
            Some('n') => bytes.push(b'\n'),
            Some('r') => bytes.push(b'\r'),
            Some('t') => bytes.push(b'\t'),
            Some('0') => bytes.push(0),
            other => bytes.extend(String::from_iter(other).bytes()),
        }
    }
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    taken
}

fn take_one(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn tells_literals_from_what_looks_like_them() {
        let source = r###"'"' &'a /* "no" /* */ 1 */ (r#"a"b"# b"\xff\u{e9}") 0xff_u8 1.5 // "no""###;
        let texts = Group('(', vec![Text(b"a\"b".into()), Text(b"\xff\xc3\xa9".into())]);
        assert_eq!(read(source), [Other, Mark('&'), Mark('\''), Word("a"), texts, Integer(255), Other]);
    }

    #[test]
    fn any_string_comes_back_as_rust_writes_it() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..12)).map(|_| random.char('\0'..'\u{120}')).collect();
            assert_eq!(read(&format!("{text:?}")), [Text(text.into())]);
        }
    }
}
