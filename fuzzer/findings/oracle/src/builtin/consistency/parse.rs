//! Reads a comparison such as `order.response.total == sum(order.response.items[*].price)`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use spanfuzz_ir::Value;

use super::Role;
use super::expression::{Condition, Datum, Expression, Field, Part};
use crate::record::{Hop, Path, is_name_character};

/// This bounds the depth of an expression too.
const MAX_LENGTH: usize = 500;

const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// An error says what was expected, and points at where.
pub(super) fn condition(text: &str, roles: &[Role]) -> Result<Condition, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("a comparison is longer than {MAX_LENGTH} bytes\nSplit it into a list of them."));
    }
    let text = text.split(['\n', '\t']).collect::<Vec<_>>().join(" ");
    let mut parser = Parser { rest: &text, roles };
    parser.condition().map_err(|why| {
        let column = text[..text.len() - parser.rest.len()].chars().count();
        format!("{why}\n{text}\n{:column$}^", "")
    })
}

struct Parser<'a> {
    rest: &'a str,
    roles: &'a [Role],
}

impl<'a> Parser<'a> {
    fn condition(&mut self) -> Result<Condition, String> {
        let written = self.rest.trim().into();
        let left = self.sum()?;
        let comparison = COMPARISONS.into_iter().find(|(sign, _)| self.take(sign));
        let (_, holds_if) = comparison.ok_or("expected ==, !=, <, <=, > or >=")?;
        let right = self.sum()?;
        if !self.rest.is_empty() {
            return Err("expected the end; to ask for several things, give a list of comparisons".into());
        }
        Ok(Condition { written, left, holds_if, right })
    }

    fn sum(&mut self) -> Result<Expression, String> {
        self.chain(['+', '-'], |parser| parser.chain(['*', '/'], Self::operand))
    }

    fn chain(
        &mut self,
        signs: [char; 2],
        term: impl Fn(&mut Self) -> Result<Expression, String>,
    ) -> Result<Expression, String> {
        let mut left = term(self)?;
        while let Some(sign) = signs.into_iter().find(|sign| self.take(&sign.to_string())) {
            left = Expression::Arithmetic(Box::new(left), sign, Box::new(term(self)?));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, String> {
        if self.take("(") {
            return self.enclosed();
        }
        if self.take("-") {
            let zero = Box::new(Expression::Literal(Datum::Whole(0)));
            return Ok(Expression::Arithmetic(zero, '-', Box::new(self.operand()?)));
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.take(quote)) {
            let text;
            (text, self.rest) = self.rest.split_once(quote).ok_or("this text has no closing quote")?;
            return Ok(Expression::Literal(Datum::of(&Value::text(text))));
        }
        let start = self.rest;
        if start.starts_with(|c: char| c.is_ascii_digit()) {
            let number = Value::number(self.word(|c| c.is_ascii_alphanumeric() || c == '.').as_bytes());
            return number
                .map(|it| Expression::Literal(Datum::of(&it)))
                .ok_or_else(|| self.back(start, "expected a number".into()));
        }
        match self.word(is_name_character) {
            "" => Err("expected a field, a number or a text in quotes".into()),
            truth @ ("true" | "false") => Ok(Expression::Literal(Datum::Text(truth.into()))),
            "sum" if self.take("(") => Ok(Expression::Sum(Box::new(self.enclosed()?))),
            "count" if self.take("(") => Ok(Expression::Count(Box::new(self.enclosed()?))),
            name => self.field(name, start).map(Expression::Field).map_err(|why| self.back(start, why)),
        }
    }

    fn field(&mut self, name: &str, start: &str) -> Result<Field, String> {
        let role = self.roles.iter().position(|role| role.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.roles.iter().map(|role| &*role.name).collect();
            format!("`{name}` is not one of the rule's records, which are: {}", names.join(", "))
        })?;
        let path;
        (path, self.rest) = Path::read(self.rest);
        let (part, used) = match &path.0[..] {
            [Hop::Field(part), ..] if part == "request" => (Part::Request, 1),
            [Hop::Field(part), ..] if part == "response" => (Part::Response, 1),
            [Hop::Field(part), ..] if part == "query" => (Part::Query, 1),
            [Hop::Field(part)] if part == "status" => (Part::Status, 1),
            [Hop::Field(part), Hop::Field(hole), ..] if part == "path" => {
                if !self.roles[role].records.operation.has_hole(hole) {
                    return Err(format!("the operation of `{name}` has no {{{hole}}} in it"));
                }
                (Part::Segment(hole.clone()), 2)
            }
            _ => {
                return Err(format!(
                    "expected .request, .response, .query, .status or .path.NAME after `{name}`"
                ));
            }
        };
        let written = start[..start.len() - self.rest.len()].into();
        Ok(Field { written, role, part, path: Path(path.0[used..].to_vec()) })
    }

    fn enclosed(&mut self) -> Result<Expression, String> {
        let inner = self.sum()?;
        self.take(")").then_some(inner).ok_or("expected )".into())
    }

    /// Skips blanks, and then the sign if it is there.
    fn take(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        word
    }

    /// Makes an error point at the start of what was being read.
    fn back(&mut self, start: &'a str, why: String) -> String {
        self.rest = start;
        why
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Selector;

    fn parse(text: &str) -> Result<Condition, String> {
        let role = Role {
            name: "a".into(),
            records: Selector::new(None, "/a/{id}"),
            gathers: false,
            takes_refusals: false,
        };
        condition(text, &[role])
    }

    #[test]
    fn arithmetic_has_its_usual_order() {
        let list = |_: &Field| Some([1, 2, 3].map(Datum::Whole).to_vec());
        for text in [
            "1 + 2 * 3 == 7",
            "(1 + 2) * -3 < -8",
            "10 - 2 - 3 == 5",
            "0.1 + 0.2 == '0.3'",
            "sum(a.request[*] * a.response[*]) / count(a.path.id) > 4.6",
            "9007199254740993 != 9007199254740992",
            "'abc' != 3",
        ] {
            assert_eq!(parse(text).unwrap().verdicts(&list), [true], "{text}");
        }
        assert_eq!(parse("a.request[*] >= 2").unwrap().verdicts(&list), [false, true, true]);
        for text in ["1 / 0 == 1", "'abc' < 3"] {
            assert_eq!(parse(text).unwrap().verdicts(&list), [false; 0], "{text}");
        }
    }

    #[test]
    fn an_error_points_at_its_place() {
        assert_eq!(
            parse("a.status = 1").unwrap_err(),
            "expected ==, !=, <, <=, > or >=\na.status = 1\n         ^"
        );
        assert_eq!(
            parse("1 < b.status").unwrap_err(),
            "`b` is not one of the rule's records, which are: a\n1 < b.status\n    ^"
        );
        assert!(parse("a.path.key > 0").unwrap_err().contains("has no {key}"));
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_place() {
        let pieces = [
            "a", ".request", ".path.id", "[*]", "[", "sum(", "(", ")", "==", "<", "-", "*", "/", "1", "'",
            "é", " ",
        ];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            match parse(&text) {
                Ok(condition) => {
                    assert!(condition.verdicts(&|_| Some(vec![Datum::Whole(i128::MAX)])).len() <= 1)
                }
                Err(why) => assert!(why.ends_with('^'), "{why}"),
            }
        }
    }
}
