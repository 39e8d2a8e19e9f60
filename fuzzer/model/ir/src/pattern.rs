//! Patterns for operations, services and values: `*` is any text, and `{name}` one segment of a path.
//! Case does not matter.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// What stands between the stars.
    runs: Vec<Vec<Piece>>,
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Hole(String),
}

/// What each `{name}` stands for.
type Holes<'a> = Vec<(&'a str, Range<usize>)>;

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        let pieces = |mut run: &str| {
            let mut pieces = Vec::new();
            while let Some((before, (name, after))) =
                run.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
            {
                pieces.extend([Piece::Text(before.into()), Piece::Hole(name.into())]);
                run = after;
            }
            pieces.push(Piece::Text(run.into()));
            pieces
        };
        Self { runs: pattern.split('*').map(pieces).collect() }
    }

    /// For text that is no path, where braces stand for themselves.
    pub fn text(pattern: &str) -> Self {
        Self { runs: pattern.split('*').map(|run| vec![Piece::Text(run.into())]).collect() }
    }

    /// A pattern that starts with `/` holds for every method.
    pub fn operation(pattern: &str) -> Self {
        let mut parsed = Self::new(&pattern.split_whitespace().collect::<Vec<_>>().join(" "));
        if pattern.starts_with('/') {
            parsed.runs[0].splice(..0, [Piece::Hole(String::new())]);
        }
        parsed
    }

    pub fn has_hole(&self, name: &str) -> bool {
        self.runs.iter().flatten().any(|piece| matches!(piece, Piece::Hole(hole) if hole == name))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.holes(text.as_bytes()).is_some()
    }

    /// What a `{name}` stands for in a text that matches.
    pub fn hole<'t>(&self, name: &str, text: &'t str) -> Option<&'t [u8]> {
        let (_, range) = self.holes(text.as_bytes())?.into_iter().find(|(hole, _)| *hole == name)?;
        text.as_bytes().get(range)
    }

    fn holes(&self, text: &[u8]) -> Option<Holes<'_>> {
        let (mut holes, mut at) = (Vec::new(), 0);
        for (number, run) in self.runs.iter().enumerate() {
            let (known, latest) = (holes.len(), if number == 0 { 0 } else { text.len() });
            at = (at..=latest).find_map(|start| {
                holes.truncate(known);
                let end = run_end(run, text, start, &mut holes)?;
                (number + 1 < self.runs.len() || end == text.len()).then_some(end)
            })?;
        }
        Some(holes)
    }
}

fn run_end<'a>(run: &'a [Piece], text: &[u8], mut at: usize, holes: &mut Holes<'a>) -> Option<usize> {
    for (number, piece) in run.iter().enumerate() {
        match piece {
            Piece::Text(wanted) => {
                text.get(at..at + wanted.len())
                    .filter(|found| found.eq_ignore_ascii_case(wanted.as_bytes()))?;
                at += wanted.len();
            }
            Piece::Hole(name) => {
                let next = if let Some(Piece::Text(next)) = run.get(number + 1) {
                    next.bytes().next()
                } else {
                    None
                };
                let length =
                    text[at..].iter().take_while(|&&byte| byte != b'/' && Some(byte) != next).count();
                if !name.is_empty() {
                    holes.push((name, at..at + length));
                }
                at += length;
            }
        }
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_is_one_segment_and_a_star_is_anything() {
        let matches = |pattern, text| Pattern::operation(pattern).matches(text);
        assert!(matches("GET /a/{id}", "get /a/7") && matches("GET /a/{id}", "GET /a/{name}"));
        assert!(!matches("GET /a/{id}", "GET /a/7/b") && matches("GET /a/*", "GET /a/7/b"));
        assert!(matches("/a", "PUT /a") && matches("/p.S/*", "/p.S/Get") && !matches("/a", "PUT /b/a"));
        assert!(matches("select *  from t *", "SELECT a, b FROM t WHERE a = ?"));
        assert_eq!(
            Pattern::operation("* /a/{x}/b/{y}.json").hole("y", "GET /a/1/b/é2.json"),
            Some("é2".as_bytes())
        );
    }

    #[test]
    fn a_text_matches_itself_with_any_stretch_left_to_a_star() {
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
