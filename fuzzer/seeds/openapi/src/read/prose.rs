//! Extracts hints from the English text of a `description`: the values that it lists, and the file type it expects.
//!
//! All results are guesses. The sampler validates each value against the schema, and always has others to try.

use spanfuzz_ir::files::{self, SampleFile};
use spanfuzz_ir::name::{is_among, words};

use crate::schema::{Encoding, Prose};

/// Only the start of a long description is read.
const MAX_TEXT: usize = 4096;
const MAX_VALUE: usize = 80;
const MAX_VALUES: usize = 16;
const MAX_SUMMARY: usize = 160;
/// A well-formed public key with no known private key. It stays well-formed when its suffix is randomised.
const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAspanfuzzsamplekeyspanfuzzsamplekeysampleke";

/// Phrases that introduce all the valid values.
const LIST_CUES: [&str; 22] = [
    "one of",
    "any of",
    "more of",
    "values",
    "value is",
    "options",
    "choices",
    "types",
    "formats",
    "modes",
    "can be",
    "may be",
    "must be",
    "should be",
    "either",
    "allowed",
    "supported",
    "supports",
    "accepts",
    "valid",
    "enum",
    "always",
];

/// Phrases that introduce some valid values.
const EXAMPLE_CUES: [&str; 11] = [
    "e.g",
    "eg",
    "ex",
    "example",
    "examples",
    "for instance",
    "such as",
    "like",
    "default",
    "defaults to",
    "set to",
];

/// Words that may appear between an introducing phrase and its values.
const FILLERS: &str = "are is include includes the following these currently values of =";

/// After one of these, the quoted words of a clause are forbidden values, or the names of other fields.
const NEGATIONS: &str = "not cannot can't except excluding never reserved if when unless with without see \
                         characters contain contains";

/// Words that are never taken as a value unless they are quoted.
const STOP_WORDS: &str = "a an the of to be is are it its this that in as by for not if with etc i.e e.g empty \
                          omitted null";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    /// A comma, a bar, `or` or `and`.
    Separator,
    Colon,
    Open,
    Close,
    /// The end of a sentence or a line.
    Stop,
}

/// Parses a description. Returns `None` if it contains nothing useful.
pub fn read(text: &str) -> Option<Prose> {
    let text = without_markup(&text[..text.floor_char_boundary(MAX_TEXT)]);
    let tokens = tokens(&text);
    let mut prose = Prose { listed: bullets(&text), file: file_kind(&text), ..Prose::default() };
    let mut explained = Vec::new();
    let (mut at, mut is_negated) = (0, false);
    while let Some(&token) = tokens.get(at) {
        let (before, rest) = tokens.split_at(at);
        let list = List::at_start_of(rest);
        if !is_negated && let Some(tier) = list.tier(before) {
            match tier {
                Tier::Listed => add(&mut prose.listed, &list.values),
                Tier::Example => add(&mut prose.examples, &list.values),
            }
            at += list.length;
            continue;
        }
        match token {
            Token::Quoted(value) if !is_negated && is_explained(before, rest) => explained.push(value),
            Token::Quoted(value) => add(&mut prose.mentioned, &[value]),
            Token::Word(word) if is_among(word.to_ascii_lowercase(), NEGATIONS) => is_negated = true,
            Token::Stop | Token::Colon | Token::Close => is_negated = false,
            Token::Separator if !matches!(before.last(), Some(Token::Quoted(_))) => is_negated = false,
            Token::Word(_) | Token::Separator | Token::Open => {}
        }
        at += 1;
    }
    add(if explained.len() > 1 { &mut prose.listed } else { &mut prose.mentioned }, &explained);

    // In "either `text` or `base64`", base64 is a value of the field and not its encoding.
    let is_value = prose.listed.iter().chain(&prose.examples).any(|it| it.eq_ignore_ascii_case("base64"));
    if !is_value {
        prose.encoding = encoding(&text);
    }
    let said = words(text.as_bytes());
    let is_about_key = !said.iter().any(|word| is_among(word, "fingerprint id name private title type"));
    if is_about_key && said.iter().any(|word| word == "ssh") && said.iter().any(|word| word == "key") {
        prose.examples.insert(0, SSH_KEY.into());
    }
    prose.summary = text[..text.floor_char_boundary(MAX_SUMMARY)].into();
    if prose == Prose::default() { None } else { Some(prose) }
}

/// Returns the file type that a description, name or path mentions. A specific format takes precedence over a word
/// such as "image".
pub fn file_kind(text: &str) -> Option<&'static SampleFile> {
    let words = words(&text.as_bytes()[..text.len().min(MAX_TEXT)]);
    if let Some(file) = words.iter().find_map(|word| SampleFile::for_extension(word)) {
        return Some(file);
    }
    words.iter().find_map(|word| match word.strip_suffix('s').unwrap_or(word) {
        "image" | "img" | "picture" | "photo" | "avatar" | "logo" | "icon" | "thumbnail" | "screenshot" => {
            Some(&files::PNG)
        }
        "archive" => Some(&files::ZIP),
        "tarball" => Some(&files::GZIP),
        _ => None,
    })
}

/// Returns the text encoding of binary data that a description or name mentions.
pub fn encoding(text: &str) -> Option<Encoding> {
    let text = text.to_ascii_lowercase().replace([' ', '-', '_'], "");
    let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    if has(&["notbase64", "notbebase64"]) || !has(&["base64", "datauri"]) {
        None
    } else if has(&["datauri", "dataurl", ";base64,"]) && !has(&["without"]) {
        Some(Encoding::DataUri)
    } else if has(&["base64url", "urlsafe"]) {
        Some(Encoding::Base64Url)
    } else {
        Some(Encoding::Base64)
    }
}

fn add(values: &mut Vec<String>, found: &[&str]) {
    for value in found {
        let is_placeholder = value.contains(['{', '<', '…']) || value.contains("...");
        let is_usable = !is_placeholder && !value.is_empty() && value.len() <= MAX_VALUE;
        if is_usable && values.len() < MAX_VALUES && !values.iter().any(|known| known == value) {
            values.push((*value).into());
        }
    }
}

fn without_markup(text: &str) -> String {
    let mut text = text.replace("**", "").replace("&quot;", "\"").replace("and/or", "or");
    for (plain, tags) in [
        ("`", &["<code>", "</code>"][..]),
        ("\n- ", &["<li>"]),
        ("\n", &["<br>", "<br/>", "<br />", "<p>", "</p>", "<ul>", "</ul>", "</li>"]),
        ("", &["<b>", "</b>", "<i>", "</i>", "<strong>", "</strong>", "<em>", "</em>"]),
    ] {
        for tag in tags {
            text = text.replace(tag, plain);
        }
    }
    text
}

fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let rest = &text[first.len_utf8()..];
        if let Some((value, after)) = quoted(first, rest) {
            tokens.push(Token::Quoted(value));
            text = after;
            continue;
        }
        match first {
            ',' | '|' => tokens.push(Token::Separator),
            '(' | '[' => tokens.push(Token::Open),
            ')' | ']' => tokens.push(Token::Close),
            ';' => tokens.push(Token::Stop),
            // A list may be wrapped over several lines.
            '\n' if !matches!(tokens.last(), Some(Token::Separator | Token::Colon)) => {
                tokens.push(Token::Stop)
            }
            _ if first.is_whitespace() => {}
            _ => {
                let end = text.find(|c: char| c.is_whitespace() || ",|()[];".contains(c));
                let (word, after) = text.split_at(end.unwrap_or(text.len()));
                push_word(word, &mut tokens);
                text = after;
                continue;
            }
        }
        text = rest;
    }
    tokens
}

/// Adds a word and the punctuation at its end.
fn push_word<'a>(whole: &'a str, tokens: &mut Vec<Token<'a>>) {
    let word = whole.trim_end_matches(['.', ':', '!', '?']);
    match word {
        "" => {}
        "or" | "and" | "/" => tokens.push(Token::Separator),
        _ => tokens.push(Token::Word(word)),
    }
    if whole.ends_with(':') {
        tokens.push(Token::Colon);
    } else if word != whole && !is_among(word.to_ascii_lowercase(), "e.g eg ex i.e") {
        tokens.push(Token::Stop);
    }
}

/// If `opening` starts a single-line quotation, returns its contents and the text after it.
fn quoted(opening: char, rest: &str) -> Option<(&str, &str)> {
    let closing = match opening {
        '`' | '"' | '\'' => opening,
        '“' => '”',
        '‘' => '’',
        _ => return None,
    };
    let (value, after) = rest.split_once(closing)?;
    if value.contains('\n') {
        return None;
    }
    Some((value.trim_matches(['"', '\'', '`']), after))
}

/// Returns the first word of each item in a Markdown list or table, if the rest of the item only explains that word.
fn bullets(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.lines().map(str::trim_start) {
        let Some(item) = ["- ", "* ", "+ ", "• ", "|"].iter().find_map(|mark| line.strip_prefix(mark))
        else {
            continue;
        };
        match tokens(item)[..] {
            [Token::Quoted(value), ..] => found.push(value),
            // Ignore unquoted words in a table, because they may be column headings.
            _ if line.starts_with('|') => {}
            [Token::Word(value)]
            | [Token::Word(value), Token::Stop | Token::Separator]
            | [Token::Word(value), Token::Colon | Token::Open | Token::Word("-" | "–" | "—" | "="), ..] =>
            {
                found.push(value);
            }
            _ => {}
        }
    }
    let mut values = Vec::new();
    if found.len() > 1 {
        add(&mut values, &found);
    }
    values
}

/// Returns whether a quoted value opens a clause that explains it, as in "`all` to allow both".
fn is_explained(before: &[Token], rest: &[Token]) -> bool {
    let opens_clause = match before.last() {
        Some(Token::Word(word)) => is_among(word.to_ascii_lowercase(), "use either pass"),
        _ => true,
    };
    opens_clause
        && matches!(rest.get(1), Some(Token::Colon | Token::Word("to" | "for" | "means" | "=" | "-")))
}

enum Tier {
    Listed,
    Example,
}

/// A list of values with separators between them. Each may be followed by a note in brackets.
#[derive(Default)]
struct List<'a> {
    values: Vec<&'a str>,
    is_quoted: bool,
    /// The number of tokens that it spans.
    length: usize,
    /// Whether its clause ends with it. If not, its last word may be the start of a phrase.
    ends_clause: bool,
}

impl<'a> List<'a> {
    fn at_start_of(tokens: &[Token<'a>]) -> Self {
        let mut list =
            Self { is_quoted: matches!(tokens.first(), Some(Token::Quoted(_))), ..Self::default() };
        let mut at = 0;
        while list.values.len() < 4 * MAX_VALUES {
            match tokens.get(at) {
                Some(&Token::Quoted(value)) if list.is_quoted => list.values.push(value),
                Some(&Token::Word(value))
                    if !list.is_quoted && !is_among(value, STOP_WORDS) && !is_among(value, FILLERS) =>
                {
                    list.values.push(value);
                }
                _ => break,
            }
            at += 1;
            if tokens.get(at) == Some(&Token::Open) {
                at += tokens[at..].iter().position(|token| *token == Token::Close).map_or(0, |end| end + 1);
            }
            list.length = at;
            let separators = tokens[at..].iter().take_while(|token| **token == Token::Separator).count();
            list.ends_clause =
                !matches!(tokens.get(at), Some(Token::Word(_) | Token::Quoted(_) | Token::Colon));
            if separators == 0 {
                break;
            }
            at += separators;
        }
        list
    }

    /// Classifies the values by the words before them. Returns `None` if they are ordinary prose.
    fn tier(&self, before: &[Token]) -> Option<Tier> {
        let first = self.values.first()?;
        let is_several = self.values.len() > 1;
        // In "the default branch", "default" is an adjective. A list that contains braces is a template.
        let is_noun = matches!(before.last(), Some(Token::Word("default" | "Default" | "example")))
            && first.chars().all(char::is_lowercase);
        if !self.is_quoted && (is_noun || self.values.iter().any(|value| value.contains(['{', '}']))) {
            return None;
        }
        if follows(before, &EXAMPLE_CUES) {
            let is_plain_word = first.chars().all(char::is_alphabetic);
            if self.is_quoted || self.ends_clause || !is_plain_word || self.values.len() > 2 {
                return Some(Tier::Example);
            }
        }
        let is_cued = follows(before, &LIST_CUES);
        if self.is_quoted && !is_several {
            return if is_cued && self.ends_clause { Some(Tier::Example) } else { None };
        }
        let is_set_off = matches!(before.last(), Some(Token::Colon | Token::Open));
        let is_list = self.is_quoted
            || (is_cued && (self.ends_clause || self.values.len() > 2))
            || (is_set_off && self.ends_clause);
        if is_several && is_list { Some(Tier::Listed) } else { None }
    }
}

/// Returns whether the tokens end with one of the phrases, apart from punctuation and filler words.
fn follows(before: &[Token], phrases: &[&str]) -> bool {
    for (at, token) in before.iter().enumerate().rev().take(8) {
        match *token {
            Token::Word(word) => {
                let word = word.to_ascii_lowercase();
                let pair = match before[..at].last() {
                    Some(Token::Word(previous)) => format!("{} {word}", previous.to_ascii_lowercase()),
                    _ => String::new(),
                };
                if phrases.contains(&&*word) || phrases.contains(&&*pair) {
                    return true;
                }
                if !is_among(&word, FILLERS) {
                    return false;
                }
            }
            Token::Colon | Token::Open | Token::Separator => {}
            Token::Quoted(_) | Token::Close | Token::Stop => return false,
        }
    }
    false
}
