//! Reads as much of an SQL statement as ties values to columns. It takes any dialect, since it builds no syntax tree.

use std::collections::BTreeMap;

use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    Greater,
    Like,
}

/// A value that a statement gives to a column, or compares it with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// In lower case, and without its table.
    pub column: String,
    pub relation: Relation,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub is_query: bool,
    /// In lower case.
    pub tables: Vec<String>,
    /// The conditions of a query, or the values that a write stores.
    pub terms: Vec<Term>,
}

impl Statement {
    /// Returns `None` for anything but a query, an insert and an update.
    pub fn read(text: &str, parameters: &[Value]) -> Option<Self> {
        let mut tokens = tokens(text);
        let is_query = is_among(tokens.first()?, &["select", "with"]);
        if is_among(tokens[0], &["update"]) {
            tokens.truncate(
                tokens.iter().position(|token| is_among(token, &["where"])).unwrap_or(tokens.len()),
            );
        } else if !is_query && !is_among(tokens[0], &["insert", "replace"]) {
            return None;
        }
        let (inserted, placeholders) = (inserted_columns(&tokens), placeholders(&tokens));
        let (mut tables, mut terms) = (Vec::new(), Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            if is_among(token, &["from", "join", "into", "update"]) {
                let name = if tokens.get(at + 2) == Some(&".") { at + 3 } else { at + 1 };
                tables.extend(tokens.get(name).and_then(|name| column(name)).map(str::to_lowercase));
            }
            let value = match placeholders.get(&at) {
                Some(&number) => parameters.get(number).cloned(),
                None => literal(&tokens[at..]),
            };
            let stored = inserted.get(&at).map(|name| (*name, Relation::Equal));
            if let (Some(value), Some((name, relation))) =
                (value, stored.or_else(|| left_side(&tokens[..at])))
            {
                terms.push(Term { column: name.to_lowercase(), relation, value });
            }
        }
        Some(Self { is_query, tables, terms })
    }
}

fn is_among(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word))
}

/// Reads the literal that the tokens start with.
fn literal(tokens: &[&str]) -> Option<Value> {
    match tokens {
        [text, ..] if text.starts_with('\'') => Some(Value::text(text.trim_matches('\''))),
        [truth, ..] if is_among(truth, &["true", "false"]) => Some(Value::Bool(is_among(truth, &["true"]))),
        ["-", digits, ..] => Value::number(format!("-{digits}").as_bytes()),
        [whole, ".", fraction, ..] => Value::number(format!("{whole}.{fraction}").as_bytes()),
        [digits, ..] => Value::number(digits.as_bytes()),
        [] => None,
    }
}

/// Reads the column and the operator that the tokens end in.
fn left_side<'a>(tokens: &[&'a str]) -> Option<(&'a str, Relation)> {
    let (before, relation) = match tokens {
        [before @ .., "<", ">"] | [before @ .., "!", "="] => (before, Relation::NotEqual),
        [before @ .., "<" | ">", "="] | [before @ .., "="] => (before, Relation::Equal),
        [before @ .., "<"] => (before, Relation::Less),
        [before @ .., ">"] => (before, Relation::Greater),
        [before @ .., word, "("] if is_among(word, &["in"]) => (before, Relation::Equal),
        [before @ .., word] if is_among(word, &["between"]) => (before, Relation::Equal),
        [before @ .., word] if is_among(word, &["like", "ilike"]) => (before, Relation::Like),
        _ => return None,
    };
    // The column may be the argument of a function such as `lower`.
    let name = before.iter().rfind(|token| **token != ")").filter(|token| !is_among(token, &["not"]))?;
    Some((column(name)?, relation))
}

/// Maps the position of each placeholder to the number of its parameter, from 0.
fn placeholders(tokens: &[&str]) -> BTreeMap<usize, usize> {
    let found =
        tokens.iter().enumerate().filter_map(|(at, token)| Some((at, token.strip_prefix(['$', '?'])?)));
    let numbered = found
        .enumerate()
        .map(|(next, (at, digits))| (at, digits.parse::<usize>().map_or(next, |it| it.saturating_sub(1))));
    numbered.collect()
}

/// Maps the number of each parameter to the column that it is stored in or compared with, where the statement shows one.
pub fn parameter_columns<'a>(tokens: &[&'a str]) -> BTreeMap<usize, &'a str> {
    let inserted = inserted_columns(tokens);
    let is_operator =
        |token: Option<&&str>| token.is_some_and(|token| ["+", "-", "*", "/", "|"].contains(token));
    let mut names = BTreeMap::new();
    for (at, number) in placeholders(tokens) {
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
pub fn tokens(mut text: &str) -> Vec<&str> {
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

    fn read(text: &str) -> Option<String> {
        let Statement { tables, terms, .. } = Statement::read(text, &[Value::text("p"), Value::Integer(7)])?;
        let terms = terms.iter().map(|it| format!(" {} {:?} {}", it.column, it.relation, it.value.to_text()));
        Some(tables.join(",") + &terms.collect::<String>())
    }

    #[test]
    fn values_are_tied_to_columns() {
        for (text, wanted) in [
            ("INSERT INTO shop.T (a, \"B\", c) VALUES (?, ?, 'x')", Some("t a Equal p b Equal 7 c Equal x")),
            ("update t set a = $2 where id = $1", Some("t a Equal 7")),
            (
                "SELECT * FROM t x JOIN u ON x.a = u.a WHERE lower(x.b) LIKE ? AND c > -3 AND d IN (1.5, 2) AND e <> TRUE",
                Some("t,u b Like p c Greater -3 d Equal 1.5 e NotEqual true"),
            ),
            ("select 1 from t where a between 5 and 9 and b not like 'x' limit 3", Some("t a Equal 5")),
            ("DELETE FROM t WHERE a = 1", None),
        ] {
            assert_eq!(read(text).as_deref(), wanted);
        }
    }

    #[test]
    fn any_text_gives_no_more_terms_than_it_has_tokens() {
        let pieces = [
            "?", "$0", "(", ")", ",", "=", "<", "'", "é", " ", " values ", " from ", ".", "-", "a", "7",
            " in ",
        ];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let rest: String = (0..rng.usize(..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let text = format!("{} {rest}", ["select", "insert", "update"][rng.usize(..3)]);
            assert!(Statement::read(&text, &[Value::Null]).unwrap().terms.len() <= tokens(&text).len());
        }
    }
}
