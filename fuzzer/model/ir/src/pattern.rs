//! Wildcard patterns for operations, services and values. `docs/patterns.md` describes the syntax for users.
//!
//! Matching ignores ASCII case, allocates nothing, and never goes back to an earlier `*`.

use std::ops::{Range, RangeInclusive};

#[derive(Clone, Debug)]
pub struct Pattern {
    /// Never empty.
    runs: Vec<Run>,
}

/// The part of a pattern from one wildcard of unbounded length to the next.
#[derive(Clone, Debug)]
struct Run {
    gap: Gap,
    pieces: Vec<Piece>,
}

/// The text that may be skipped before a run.
#[derive(Clone, Copy, Debug)]
enum Gap {
    Nothing,
    Anything,
    /// Either nothing, or any text that ends with this byte.
    EndingWith(u8),
}

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    /// A `{name}`, with its braces.
    Variable(String),
    AnyByte,
    /// A `[..]`. It also matches its own source, so that a pattern can quote SQL such as `FROM [orders]`.
    Class {
        source: String,
        ranges: Vec<RangeInclusive<u8>>,
        is_negated: bool,
    },
}

/// What a `{name}` matches.
#[derive(Clone, Copy)]
enum Variables {
    AnySegment,
    Themselves,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("unclosed `[`: expected `]`, or `\\[` for a literal bracket")]
    UnclosedClass,
    #[error("invalid range in `{0}`: expected the lower end first, or `\\[` for a literal bracket")]
    InvalidRange(String),
    #[error("trailing `\\`: expected a character to escape")]
    TrailingEscape,
}

impl Pattern {
    /// Parses an operation pattern. One that starts with `/` applies to every method.
    pub fn parse(source: &str) -> Result<Self, PatternError> {
        let source = source.split_whitespace().collect::<Vec<_>>().join(" ");
        let gap = if source.starts_with('/') { Gap::EndingWith(b' ') } else { Gap::Nothing };
        let mut pattern = Self { runs: vec![Run { gap, pieces: Vec::new() }] };
        let mut rest = source.as_str();
        while let Some(first) = rest.chars().next() {
            let follows_slash = source[..source.len() - rest.len()].ends_with('/');
            let length = match first {
                '*' if follows_slash && rest.starts_with("**/") => {
                    pattern.start_run(Gap::EndingWith(b'/'));
                    "**/".len()
                }
                '?' => {
                    pattern.push(Piece::AnyByte);
                    1
                }
                '[' => pattern.push_class(rest)?,
                '\\' => {
                    1 + pattern.push_literal(rest[1..].chars().next().ok_or(PatternError::TrailingEscape)?)
                }
                _ => pattern.push_basic(first, rest),
            };
            rest = &rest[length..];
        }
        Ok(pattern)
    }

    /// Builds a pattern for a service or a file, in which only `*` and `{name}` are special.
    pub fn new(mut source: &str) -> Self {
        let mut pattern = Self::text("");
        while let Some(first) = source.chars().next() {
            source = &source[pattern.push_basic(first, source)..];
        }
        pattern
    }

    /// Builds a pattern for free text, in which only `*` is special.
    pub fn text(source: &str) -> Self {
        let run = |literal: &str| Run { gap: Gap::Anything, pieces: vec![Piece::Literal(literal.into())] };
        let mut runs: Vec<Run> = source.split('*').map(run).collect();
        runs[0].gap = Gap::Nothing;
        Self { runs }
    }

    /// Whether the whole text matches, with each `{name}` standing for any one segment of a path.
    pub fn matches(&self, text: &str) -> bool {
        self.scan(text.as_bytes(), Variables::AnySegment, |_, _| {})
    }

    /// Whether the name of an operation matches, with each `{name}` standing only for the variable of that name.
    /// `GET /users/{id}` and `GET /users/me` are different operations.
    pub fn matches_name(&self, name: &str) -> bool {
        self.scan(name.as_bytes(), Variables::Themselves, |_, _| {})
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.find_variable(name).is_some()
    }

    /// Returns the part of the text that `{name}` stands for, if the text matches.
    pub fn capture<'t>(&self, name: &str, text: &'t str) -> Option<&'t [u8]> {
        let wanted = self.find_variable(name)?;
        let mut captured = 0..0;
        let is_match = self.scan(text.as_bytes(), Variables::AnySegment, |piece, range| {
            if std::ptr::eq(piece, wanted) {
                captured = range;
            }
        });
        is_match.then(|| &text.as_bytes()[captured])
    }

    fn find_variable(&self, name: &str) -> Option<&Piece> {
        let mut pieces = self.runs.iter().flat_map(|run| &run.pieces);
        pieces.find(|piece| matches!(piece, Piece::Variable(source) if source[1..source.len() - 1] == *name))
    }

    /// Matches each run at the earliest position that its gap allows, which leaves the most text for the later runs.
    /// `visit` is told where each piece matched, and its last report about a piece is the one that counts.
    fn scan(&self, text: &[u8], variables: Variables, mut visit: impl FnMut(&Piece, Range<usize>)) -> bool {
        let mut at = 0;
        'runs: for (index, run) in self.runs.iter().enumerate() {
            let earliest = at;
            for start in earliest..=text.len() {
                match run.gap {
                    Gap::Nothing if start > earliest => break,
                    Gap::EndingWith(byte) if start > earliest && text[start - 1] != byte => continue,
                    Gap::Nothing | Gap::Anything | Gap::EndingWith(_) => {}
                }
                if let Some(end) = run.match_at(text, start, variables, &mut visit)
                    && (index + 1 < self.runs.len() || end == text.len())
                {
                    at = end;
                    continue 'runs;
                }
            }
            return false;
        }
        true
    }

    fn start_run(&mut self, gap: Gap) {
        self.runs.push(Run { gap, pieces: Vec::new() });
    }

    fn pieces(&mut self) -> &mut Vec<Piece> {
        &mut self.runs.last_mut().expect("a pattern has a run").pieces
    }

    fn push(&mut self, piece: Piece) {
        self.pieces().push(piece);
    }

    /// Adds the `*`, the `{name}` or the literal character at the start of `source`, and returns its length.
    fn push_basic(&mut self, first: char, source: &str) -> usize {
        if first == '*' {
            self.start_run(Gap::Anything);
            return 1;
        }
        // Braces around a wildcard are literal, so `{*}` matches any variable in the name of an operation.
        if first == '{'
            && let Some(end) = source.find(['}', '*', '?', '[', '\\'])
            && source[end..].starts_with('}')
        {
            self.push(Piece::Variable(source[..=end].into()));
            return end + 1;
        }
        self.push_literal(first)
    }

    /// Adds a literal character, and returns its length.
    fn push_literal(&mut self, character: char) -> usize {
        match self.pieces().last_mut() {
            Some(Piece::Literal(text)) => text.push(character),
            _ => self.push(Piece::Literal(character.into())),
        }
        character.len_utf8()
    }

    /// Adds the `[..]` at the start of `source`, and returns its length.
    fn push_class(&mut self, source: &str) -> Result<usize, PatternError> {
        let is_negated = source[1..].starts_with(['!', '^']);
        let start = 1 + usize::from(is_negated);
        // A `]` that comes first is a member of the class.
        let count = source.bytes().skip(start + 1).position(|byte| byte == b']');
        let end = start + 1 + count.ok_or(PatternError::UnclosedClass)?;
        let source = &source[..=end];
        let mut members = &source.as_bytes()[start..end];
        let mut ranges = Vec::new();
        while let [low, b'-', high, rest @ ..] | [low @ high, rest @ ..] = members {
            if low > high {
                return Err(PatternError::InvalidRange(source.into()));
            }
            ranges.push(*low..=*high);
            members = rest;
        }
        self.push(Piece::Class { source: source.into(), ranges, is_negated });
        Ok(source.len())
    }
}

impl Run {
    /// Returns where this run ends, if it matches the text from position `at`.
    fn match_at(
        &self,
        text: &[u8],
        mut at: usize,
        variables: Variables,
        visit: &mut impl FnMut(&Piece, Range<usize>),
    ) -> Option<usize> {
        for (index, piece) in self.pieces.iter().enumerate() {
            let length = piece.match_length(&text[at..], self.pieces.get(index + 1), variables)?;
            visit(piece, at..at + length);
            at += length;
        }
        Some(at)
    }
}

impl Piece {
    /// Returns how many bytes at the start of the text this piece matches.
    fn match_length(&self, text: &[u8], next: Option<&Self>, variables: Variables) -> Option<usize> {
        let literal = |expected: &str| {
            text.get(..expected.len())?.eq_ignore_ascii_case(expected.as_bytes()).then_some(expected.len())
        };
        match (self, variables) {
            (Self::Literal(source), _) | (Self::Variable(source), Variables::Themselves) => literal(source),
            // A variable ends with its segment, or where the literal text after it starts, as in `{name}.json`.
            (Self::Variable(_), Variables::AnySegment) => {
                let stop = if let Some(Self::Literal(next)) = next { next.bytes().next() } else { None };
                Some(text.iter().take_while(|&&byte| byte != b'/' && Some(byte) != stop).count())
            }
            (Self::AnyByte, _) => (!text.is_empty()).then_some(1),
            (Self::Class { source, ranges, is_negated }, _) => literal(source).or_else(|| {
                let byte = text.first()?;
                let cases = [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()];
                let is_member = ranges.iter().any(|range| cases.iter().any(|byte| range.contains(byte)));
                (is_member != *is_negated).then_some(1)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        Pattern::parse(pattern).unwrap().matches(text)
    }

    #[test]
    fn a_variable_is_one_segment_and_a_star_is_anything() {
        assert!(matches("GET /a/{id}", "get /a/7") && matches("GET /a/{id}", "GET /a/{name}"));
        assert!(!matches("GET /a/{id}", "GET /a/7/b") && matches("GET /a/*", "GET /a/7/b"));
        assert!(matches("/a", "PUT /a") && matches("/p.S/*", "/p.S/Get") && !matches("/a", "PUT /b/a"));
        assert!(matches("select *  from t *", "SELECT a, b FROM t WHERE a = ?"));
        assert!(matches("select * from [dbo].[orders]", "SELECT a FROM [dbo].[orders]"));
        let pattern = Pattern::parse("* /a/{x}/b/{y}.json").unwrap();
        assert_eq!(pattern.capture("y", "GET /a/1/b/é2.json"), Some("é2".as_bytes()));
    }

    #[test]
    fn operation_names_match_as_in_a_glob() {
        for (pattern, matching, other) in [
            ("DELETE /users/{id}", "delete /users/{id}", "DELETE /users/me"),
            ("/users/{id}*", "GET /users/{id}/keys", "GET /users/{name}"),
            ("/users/{*}", "GET /users/{name}", "GET /users/me"),
            ("/v?/a", "GET /v1/a", "GET /v10/a"),
            ("/v[1-3x]/a", "GET /vX/a", "GET /v4/a"),
            ("/v[!a-]", "GET /vb", "GET /vA"),
            ("/[]a]", "GET /]", "GET /b"),
            (r"/a\*\.json", "GET /a*.json", "GET /ab.json"),
            ("/a/**/b", "GET /a/b", "GET /a/xb"),
            ("/a/**/b", "GET /a/x/y/b", "GET /a/b/c"),
            ("/a", "G/T /a", "GET /b/a"),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            assert!(parsed.matches_name(matching) && !parsed.matches_name(other), "{pattern}");
        }
    }

    #[test]
    fn invalid_patterns_are_errors_and_never_panic() {
        let error = |source| Pattern::parse(source).unwrap_err();
        assert_eq!([error("/["), error("/[!]")], [PatternError::UnclosedClass, PatternError::UnclosedClass]);
        assert_eq!(error("/[z-a]"), PatternError::InvalidRange("[z-a]".into()));
        assert_eq!(error("/a\\"), PatternError::TrailingEscape);
        let alphabet: Vec<char> = "é/*?[]!-{}\\ ".chars().collect();
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let source: String = (0..rng.usize(..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
            Pattern::parse(&source).unwrap_or(Pattern::new(&source)).capture("é", &source);
        }
    }

    #[test]
    fn a_star_can_replace_any_part_of_a_text() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..12)).map(|_| ['a', 'b', '/', '}'][rng.usize(..4)]).collect();
            let start = rng.usize(..=text.len());
            let pattern = format!("{}*{}", &text[..start], &text[rng.usize(start..=text.len())..]);
            assert!(Pattern::new(&pattern).matches(&text), "{pattern} {text}");
            assert!(!Pattern::new(&text).matches(&format!("{text}a")), "{text}");
        }
    }
}
