//! Names the parameters of an SQL statement after their columns, where the statement shows them.

use spanfuzz_ir::Value;
use spanfuzz_ir::sql::{parameter_columns, tokens};

/// Returns the parameters as a map, in their order. A parameter with no known column is named by its number, from 1.
pub(super) fn name_parameters(statement: &str, parameters: &Value) -> Value {
    let names = parameter_columns(&tokens(statement));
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
