//! Parses a comparison such as `order.response.total == sum(order.response.items[*].price)`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use spanfuzz_ir::{PathStep, TreePath, Value};

use super::Role;
use super::expression::{Condition, Expression, Field, FieldSource, Operand};

/// This also limits the nesting depth of an expression.
const MAX_LENGTH: usize = 500;

const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// An error says what was expected, and points at the position with a caret.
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
        let source = self.rest.trim().into();
        let left = self.sum()?;
        let comparison = COMPARISONS.into_iter().find(|(sign, _)| self.take(sign));
        let (_, accepted_orderings) = comparison.ok_or("expected ==, !=, <, <=, > or >=")?;
        let right = self.sum()?;
        if !self.rest.is_empty() {
            return Err("expected the end; to check several things, give a list of comparisons".into());
        }
        Ok(Condition { source, left, accepted_orderings, right })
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
            let zero = Box::new(Expression::Literal(Operand::Integer(0)));
            return Ok(Expression::Arithmetic(zero, '-', Box::new(self.operand()?)));
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.take(quote)) {
            let (text, rest) = self.rest.split_once(quote).ok_or("this text has no closing quote")?;
            self.rest = rest;
            return Ok(Expression::Literal(Operand::of(&Value::text(text))));
        }
        let start = self.rest;
        if start.starts_with(|c: char| c.is_ascii_digit()) {
            let number = Value::number(self.word(|c| c.is_ascii_alphanumeric() || c == '.').as_bytes());
            return number
                .map(|it| Expression::Literal(Operand::of(&it)))
                .ok_or_else(|| self.rewind(start, "expected a number".into()));
        }
        match self.word(TreePath::is_name_character) {
            "" => Err("expected a field, a number or a text in quotes".into()),
            truth @ ("true" | "false") => Ok(Expression::Literal(Operand::Text(truth.into()))),
            "sum" if self.take("(") => Ok(Expression::Sum(Box::new(self.enclosed()?))),
            "count" if self.take("(") => Ok(Expression::Count(Box::new(self.enclosed()?))),
            name => self.field(name, start).map(Expression::Field).map_err(|why| self.rewind(start, why)),
        }
    }

    fn field(&mut self, name: &str, start: &str) -> Result<Field, String> {
        let role = self.roles.iter().position(|role| role.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.roles.iter().map(|role| &*role.name).collect();
            format!("`{name}` is not one of the rule's records, which are: {}", names.join(", "))
        })?;
        let (path, rest) = TreePath::read(self.rest);
        self.rest = rest;
        let (part, used) = match &path.0[..] {
            [PathStep::Field(part), ..] if part == "request" => (FieldSource::Request, 1),
            [PathStep::Field(part), ..] if part == "response" => (FieldSource::Response, 1),
            [PathStep::Field(part), ..] if part == "query" => (FieldSource::Query, 1),
            [PathStep::Field(part)] if part == "status" => (FieldSource::Status, 1),
            [PathStep::Field(part), PathStep::Field(hole), ..] if part == "path" => {
                if !self.roles[role].records.operation.has_variable(hole) {
                    return Err(format!("the operation of `{name}` has no {{{hole}}} in it"));
                }
                (FieldSource::Segment(hole.clone()), 2)
            }
            _ => {
                return Err(format!(
                    "expected .request, .response, .query, .status or .path.NAME after `{name}`"
                ));
            }
        };
        let source = start[..start.len() - self.rest.len()].into();
        Ok(Field { source, role, part, path: TreePath(path.0[used..].to_vec()) })
    }

    fn enclosed(&mut self) -> Result<Expression, String> {
        let inner = self.sum()?;
        if self.take(")") { Ok(inner) } else { Err("expected )".into()) }
    }

    /// Skips white space, and then the symbol if it comes next. Returns whether the symbol was there.
    fn take(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(sign) else { return false };
        self.rest = rest;
        true
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    /// Moves back to `start`, so that the error points there.
    fn rewind(&mut self, start: &'a str, why: String) -> String {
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
            records: Selector::new(None, "/a/{id}").unwrap(),
            is_collection: false,
            includes_rejections: false,
        };
        condition(text, &[role])
    }

    #[test]
    fn arithmetic_has_its_usual_precedence() {
        let list = |_: &Field| Some([1, 2, 3].map(Operand::Integer).to_vec());
        for text in [
            "1 + 2 * 3 == 7",
            "(1 + 2) * -3 < -8",
            "10 - 2 - 3 == 5",
            "0.1 + 0.2 == '0.3'",
            "sum(a.request[*] * a.response[*]) / count(a.path.id) > 4.6",
            "9007199254740993 != 9007199254740992",
            "'abc' != 3",
        ] {
            assert_eq!(parse(text).unwrap().evaluate(&list), [true], "{text}");
        }
        assert_eq!(parse("a.request[*] >= 2").unwrap().evaluate(&list), [false, true, true]);
        for text in ["1 / 0 == 1", "'abc' < 3"] {
            assert_eq!(parse(text).unwrap().evaluate(&list), [false; 0], "{text}");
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
    fn any_text_is_parsed_or_rejected_with_a_position() {
        let pieces = [
            "a", ".request", ".path.id", "[*]", "[", "sum(", "(", ")", "==", "<", "-", "*", "/", "1", "'",
            "é", " ",
        ];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            match parse(&text) {
                Ok(condition) => {
                    assert!(condition.evaluate(&|_| Some(vec![Operand::Integer(i128::MAX)])).len() <= 1)
                }
                Err(why) => assert!(why.ends_with('^'), "{why}"),
            }
        }
    }
}
