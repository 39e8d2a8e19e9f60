//! Names the parameters of an SQL statement after their columns, where the statement shows them.

use std::collections::BTreeMap;

use spanfuzz_ir::Value;

/// Returns the parameters as a map, in their order. A parameter with no known column is named by its number, from 1.
pub(super) fn name_parameters(statement: &str, parameters: &Value) -> Value {
    let names = columns(&tokens(statement));
    Value::map(parameters.children().enumerate().map(|(at, (_, value))| {
        (names.get(&at).map_or((at + 1).to_string(), |name| name.to_ascii_lowercase()), value.clone())
    }))
}

/// Replaces each literal with `*`, because a literal may differ between runs or be a secret.
pub fn without_literals(statement: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for token in tokens(statement)
        .into_iter()
        .filter(|token| token.starts_with(|c: char| c == '\'' || c.is_ascii_digit()))
    {
        let start = token.as_ptr().addr() - statement.as_ptr().addr();
        shown.extend([&statement[copied..start], "*"]);
        copied = start + token.len();
    }
    shown + &statement[copied..]
}

fn columns<'a>(tokens: &[&'a str]) -> BTreeMap<usize, &'a str> {
    let inserted = inserted_columns(tokens);
    let is_operator =
        |token: Option<&&str>| token.is_some_and(|token| ["+", "-", "*", "/", "|"].contains(token));
    let (mut names, mut next) = (BTreeMap::new(), 0);
    for (at, token) in tokens.iter().enumerate() {
        let number = match token.strip_prefix(['$', '?']) {
            Some("") if *token == "?" => next,
            Some(digits) => digits.parse::<usize>().map_or(next, |number| number.saturating_sub(1)),
            None => continue,
        };
        next += 1;
        let signs =
            tokens[..at].iter().rev().take_while(|token| ["=", "<", ">", "!"].contains(token)).count();
        let compared = if signs > 0 && at > signs { column(tokens[at - signs - 1]) } else { None };
        if !is_operator(tokens.get(at + 1))
            && let Some(name) = inserted.get(&at).copied().or(compared)
        {
            names.entry(number).or_insert(name);
        }
    }
    names
}

/// For `INSERT INTO t (a, b) VALUES (…, …)`, maps the position of each value's first token to its column.
fn inserted_columns<'a>(tokens: &[&'a str]) -> BTreeMap<usize, &'a str> {
    let values = tokens.iter().position(|token| token.eq_ignore_ascii_case("values")).unwrap_or_default();
    let list = tokens[..values].iter().skip_while(|token| **token != "(");
    let columns = list.filter_map(|token| column(token));
    let mut depth = 0;
    let mut starts = Vec::new();
    for (at, &token) in tokens.iter().enumerate().skip(values + 1) {
        depth += i32::from(token == "(") - i32::from(token == ")");
        if depth <= 0 {
            break;
        }
        if depth == 1 && matches!(token, "(" | ",") {
            starts.push(at + 1);
        }
    }
    starts.into_iter().zip(columns).collect()
}

fn column(token: &str) -> Option<&str> {
    let name = token.trim_matches(['"', '`']);
    name.starts_with(|c: char| c.is_alphabetic() || c == '_').then_some(name)
}

/// Splits a statement into words, placeholders, quoted text and single symbols. Comments are dropped.
fn tokens(mut text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let rest = &text[first.len_utf8()..];
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, is_kept) = match first {
            '\'' | '"' | '`' => (through(&text[..1]), true),
            '-' if rest.starts_with('-') => (through("\n"), false),
            '/' if rest.starts_with('*') => (through("*/"), false),
            '$' | '?' => (rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (0, !first.is_whitespace()),
        };
        let (token, after) = text.split_at(first.len_utf8() + length);
        if is_kept {
            tokens.push(token);
        }
        text = after;
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(statement: &str, count: i64) -> String {
        let named = name_parameters(statement, &Value::list((0..count).map(Value::Integer)));
        named.children().map(|(name, _)| name.unwrap().to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn parameters_are_named_after_their_columns() {
        assert_eq!(names("INSERT INTO t (a, \"B\", c, d) VALUES (?, ?, f(?, ?), ?)", 5), "a b 3 4 d");
        assert_eq!(
            names("UPDATE t SET a = ?, b = b - ?, c = ? + 1, d = '?' WHERE t.id >= ? -- x = ?", 4),
            "a 2 3 id"
        );
        assert_eq!(names("SELECT 1 FROM t WHERE a = $2 AND b <> $1 LIMIT $3", 3), "b a 3");
        assert_eq!(
            without_literals("SELECT a1 FROM t WHERE b = 'x y' AND c > 12"),
            "SELECT a1 FROM t WHERE b = * AND c > *"
        );
    }

    #[test]
    fn any_text_keeps_its_parameters_in_order() {
        let pieces =
            ["?", "$0", "$9", "$", "(", ")", ",", "=", "'", "é", " ", "values", "--", "/*", "a", "7"];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let statement: String = (0..rng.usize(..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let list = Value::list((0..3).map(Value::Integer));
            assert_eq!(
                Value::list(name_parameters(&statement, &list).children().map(|it| it.1.clone())),
                list
            );
            assert!(without_literals(&statement).len() <= statement.len());
        }
    }
}
