//! Matches strings against the regular expression of a schema or a service, and generates strings that match it.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use fastrand::Rng;
use regex_lite::{Regex as Matcher, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_SOURCE: usize = 2048;
const MAX_COMPILED: usize = 256 << 10;

/// The maximum number of generation attempts, and the maximum number of steps in each.
const MAX_ATTEMPTS: u32 = 24;
const MAX_STEPS: usize = 8192;
const MAX_VARIED_REPEATS: usize = 12;

/// The characters that are preferred when a class allows them, in order of preference.
const PLAIN: [RangeInclusive<char>; 4] = ['a'..='z', '1'..='9', 'A'..='Z', '!'..='~'];

#[derive(Debug)]
pub struct Regex {
    source: String,
    compiled: OnceLock<Option<(Matcher, Hir)>>,
}

impl Regex {
    pub fn new(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    fn compiled(&self) -> Option<&(Matcher, Hir)> {
        let compile = || {
            if self.source.len() > MAX_SOURCE {
                return None;
            }
            let plain = simplified(&self.source);
            let regex = RegexBuilder::new(&plain).size_limit(MAX_COMPILED).build().ok()?;
            Some((regex, regex_syntax::parse(&plain).ok()?))
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    /// Returns whether the text matches. An unsupported pattern allows any text.
    pub fn allows(&self, text: &str) -> bool {
        self.compiled().is_none_or(|(regex, _)| regex.is_match(text))
    }

    /// Generates a matching string, with a length in `lengths` if possible.
    pub fn sample(&self, lengths: RangeInclusive<usize>, seed: u64) -> Option<String> {
        let (_, hir) = self.compiled()?;
        let (mut rng, mut repeats, mut last) = (Rng::with_seed(seed), 6, None);
        for _ in 0..MAX_ATTEMPTS {
            let mut generator =
                Generator { text: String::new(), rng: &mut rng, repeats, steps: 0, is_varied: false };
            generator.generate(hir);
            let (length, text) = (generator.text.chars().count(), generator.text);
            if length < *lengths.start() {
                repeats += (lengths.start() - length).div_ceil(2).min(MAX_STEPS);
            } else if length > *lengths.end() {
                repeats = repeats.saturating_sub(1);
            } else if self.allows(&text) {
                return Some(text);
            }
            last = Some(text);
        }
        last
    }

    /// Generates a matching string in which each repetition and each character is random. Such strings also meet
    /// lookaheads like `(?=.*\d)`, which the generator does not read.
    pub fn varied_sample(&self, rng: &mut Rng) -> Option<String> {
        let mut generator = Generator { text: String::new(), rng, repeats: 0, steps: 0, is_varied: true };
        generator.generate(&self.compiled()?.1)?;
        Some(generator.text)
    }
}

struct Generator<'a> {
    text: String,
    rng: &'a mut Rng,
    /// The preferred number of repetitions.
    repeats: usize,
    steps: usize,
    is_varied: bool,
}

impl Generator<'_> {
    fn generate(&mut self, hir: &Hir) -> Option<()> {
        if self.steps + 1 + self.text.len() >= MAX_STEPS {
            return None;
        }
        self.steps += 1;
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => self.text += &String::from_utf8_lossy(&literal.0),
            HirKind::Class(Class::Unicode(class)) => {
                let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let mut choices = PLAIN;
                if self.is_varied {
                    choices[1] = '0'..='9';
                    self.rng.shuffle(&mut choices);
                }
                let mut shared = choices.into_iter().map(|plain| plain.filter(holds).collect::<Vec<_>>());
                let plain =
                    shared.find(|shared| !shared.is_empty()).and_then(|shared| self.rng.choice(shared));
                self.text.extend(plain.or(class.iter().last().map(|range| range.start())));
            }
            HirKind::Repetition(repetition) => {
                let most = repetition.max.map_or(usize::MAX, |most| most as usize);
                let is_group = !matches!(repetition.sub.kind(), HirKind::Class(_) | HirKind::Literal(_));
                let repeats =
                    if self.is_varied { self.rng.usize(..=MAX_VARIED_REPEATS) } else { self.repeats };
                let wanted = match (self.is_varied, most) {
                    (true, ..=MAX_VARIED_REPEATS) => self.rng.usize(repetition.min as usize..=most),
                    _ if is_group => repeats / 4,
                    _ => repeats,
                };
                for _ in 0..wanted.min(most).max(repetition.min as usize) {
                    self.generate(&repetition.sub)?;
                }
            }
            HirKind::Capture(capture) => self.generate(&capture.sub)?,
            HirKind::Concat(parts) => {
                for part in parts {
                    self.generate(part)?;
                }
            }
            HirKind::Alternation(arms) => {
                let arm = self.rng.choice(arms)?;
                self.generate(arm)?;
            }
        }
        Some(())
    }
}

/// Rewrites a pattern of ECMAScript, Go or Java into syntax that both regex libraries accept. Classes become ASCII, and lookaround
/// is removed.
fn simplified(source: &str) -> String {
    let source =
        if source.starts_with("/^") && source.ends_with('/') { &source[1..source.len() - 1] } else { source };
    let (mut plain, mut rest) = (String::new(), source.trim_start_matches("(?i)"));
    let (mut in_class, mut depth, mut look) = (false, 0_usize, None);
    let mut follows_class = false;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        let class = |members: &str| if in_class { members.to_owned() } else { format!("[{members}]") };
        let piece = match (first, rest[length..].chars().next()) {
            ('\\', Some(escaped)) => {
                length += escaped.len_utf8();
                match escaped {
                    'd' => class("0-9"),
                    'w' => class("0-9A-Za-z_"),
                    's' => class(" \\t\\r\\n"),
                    'D' | 'W' | 'S' if in_class => "a-z".into(),
                    'D' => class("^0-9"),
                    'W' => class("^0-9A-Za-z_"),
                    'S' => class("^ \\t\\r\\n"),
                    'b' | 'B' => String::new(),
                    'Z' => "$".into(),
                    'p' | 'P' => {
                        let end = if rest[2..].starts_with('{') { rest.find('}') } else { Some(2) };
                        length = rest.ceil_char_boundary(end.map_or(length, |end| end + 1));
                        class(property(rest[2..length].trim_matches(['{', '}'])))
                    }
                    'Q' => {
                        let literal = rest[2..].split("\\E").next().unwrap_or_default();
                        length = rest.len().min(literal.len() + 4);
                        regex_syntax::escape(literal)
                    }
                    '<' | '>' => escaped.into(),
                    _ => rest[..length].into(),
                }
            }
            // A dash next to a class such as `\w` is literal, not a range.
            ('-', _) if in_class && (follows_class || starts_with_class(&rest[1..])) => "\\-".into(),
            ('[', Some(':')) if in_class && rest.contains(":]") => {
                length = rest.find(":]").map_or(length, |end| end + 2);
                rest[..length].into()
            }
            ('[' | '&' | '~', _) if in_class => format!("\\{first}"),
            ('[' | ']', _) => {
                in_class = first == '[';
                first.into()
            }
            ('(', _) if !in_class => {
                depth += 1;
                let looks = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| rest.starts_with(start));
                if looks && look.is_none() {
                    look = Some(depth);
                }
                if rest.starts_with("(?>") {
                    length = 3;
                }
                first.into()
            }
            (')', _) if !in_class => {
                let ends_look = look.take_if(|opened| *opened == depth).is_some();
                depth = depth.saturating_sub(1);
                if ends_look { String::new() } else { first.into() }
            }
            _ => first.into(),
        };
        if look.is_none() {
            plain += &piece;
        }
        follows_class = starts_with_class(rest);
        rest = &rest[length..];
    }
    plain
}

fn starts_with_class(pattern: &str) -> bool {
    pattern.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 'p', 'P', 's', 'S', 'w', 'W']))
}

/// Returns the ASCII members of a Unicode class such as `\p{Lu}`. An unknown class is treated as letters.
fn property(name: &str) -> &'static str {
    match name {
        "Lu" | "Upper" => "A-Z",
        "Ll" | "Lower" => "a-z",
        "Alnum" => "0-9A-Za-z",
        name if name.contains(['N', 'D']) => "0-9",
        _ => "A-Za-z",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_matches_the_original_pattern_and_has_the_requested_length() {
        for source in [
            r"^[A-Z]{3}-\d{4,}$",
            r"^[a-z0-9]+(?:-[a-z0-9]+)*$",
            r"^(\+|00)[1-9]\d*$",
            r"^[\w.\-]+/[^/\s]+$",
            r"^#?([0-9a-f]{2})+$",
        ] {
            for seed in 0..20 {
                let text = Regex::new(source.into()).sample(9..=14, seed).unwrap();
                assert!(Matcher::new(source).unwrap().is_match(&text), "{source}: {text}");
                assert!((9..=14).contains(&text.len()), "{source}: {text}");
            }
        }
        let looking = Regex::new(r"^(?=.*(\d))(?!x)\p{L}{4}$".into());
        assert!(looking.allows("abcd") && !looking.allows("abc"));
    }

    #[test]
    fn varied_samples_match_patterns_of_go_and_java_and_differ() {
        for (source, same) in [
            (r"\A[[:upper:]]{2}\pN{1,3}\z", "^[A-Z]{2}[0-9]{1,3}$"),
            (r"\Qa.b\E(?>x|y)\p{Digit}++", r"^a\.b[xy][0-9]*$"),
        ] {
            let (regex, rng) = (Regex::new(source.into()), &mut Rng::with_seed(1));
            let mut samples: Vec<_> = (0..20).map(|_| regex.varied_sample(rng).unwrap()).collect();
            assert!(samples.iter().all(|text| Matcher::new(same).unwrap().is_match(text)), "{samples:?}");
            samples.dedup();
            assert!(samples.len() > 10, "{samples:?}");
        }
    }

    #[test]
    fn a_dash_next_to_a_class_is_literal_and_case_is_kept() {
        for (source, allowed, rejected) in
            [(r"^[\w-.]+$", "a-b.c", "a b"), (r"^[+-\d]+$", "-1", "."), (r"^\p{Lu}+$", "AB", "ab")]
        {
            let pattern = Regex::new(source.into());
            assert!(pattern.allows(allowed) && !pattern.allows(rejected), "{source}");
        }
    }

    #[test]
    fn no_pattern_panics_or_runs_long() {
        let pieces: Vec<_> =
            r"( ) (?= [ ] ^ \ \p{ } \d é * + {999} | a - /^ / ? \Q \E \p [: :] (?>".split(' ').collect();
        let mut rng = Rng::with_seed(1);
        for _ in 0..1500 {
            let source: String = (0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(Regex::new(source).sample(0..=20, 1).is_none_or(|text| text.len() < 2 * MAX_STEPS));
        }
    }
}
