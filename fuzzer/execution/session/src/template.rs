//! Templates, in which `${NAME}` is an environment variable, `${ctx.name}` is a saved value, and `$${` is a literal
//! `${`.

use spanfuzz_ir::Value;

use crate::Error;

pub struct Template(Vec<Piece>);

enum Piece {
    Plain(String),
    Environment(String),
    Saved(String),
}

impl Template {
    /// Parses a template and reads its environment variables. `place` names the setting in errors.
    pub fn new(mut text: &str, place: &str) -> Result<Self, Error> {
        let mut pieces = Vec::new();
        while let Some((plain, rest)) = text.split_once("${") {
            if plain.ends_with('$') {
                pieces.push(Piece::Plain(format!("{plain}{{")));
                text = rest;
                continue;
            }
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
            };
            let (name, rest) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
                Error::config(
                    place,
                    "`${` must be followed by a name and `}`\nWrite `$${` for a literal `${`.",
                )
            })?;
            if !plain.is_empty() {
                pieces.push(Piece::Plain(plain.into()));
            }
            pieces.push(match name.strip_prefix("ctx.") {
                Some(saved) => Piece::Saved(saved.into()),
                None => Piece::Environment(environment(name, place)?),
            });
            text = rest;
        }
        if !text.is_empty() {
            pieces.push(Piece::Plain(text.into()));
        }
        Ok(Self(pieces))
    }

    /// Returns the values that came from the environment.
    pub fn environment(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Environment(value) = piece { Some(&**value) } else { None })
    }

    /// Returns the text of a template that is used outside any sequence, where there are no saved values.
    pub fn constant(&self, place: &str) -> Result<String, Error> {
        let text = self.fill(|_| None).map(|value| value.to_text().to_string());
        text.ok_or_else(|| Error::config(place, "`${ctx.…}` can be used only in a rule"))
    }

    /// Fills in the saved values, or returns `None` if one is missing. If the template is a single saved value, that
    /// value keeps its type.
    pub fn fill(&self, saved: impl Fn(&str) -> Option<Value>) -> Option<Value> {
        if let [Piece::Saved(name)] = &self.0[..] {
            return saved(name);
        }
        let mut text = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Plain(part) | Piece::Environment(part) => text.extend_from_slice(part.as_bytes()),
                Piece::Saved(name) => saved(name)?.write(&mut text),
            }
        }
        Some(Value::text(text))
    }
}

/// Fills in the environment variables of a setting. `place` names the setting in errors.
pub fn expand(text: &str, place: &str) -> Result<String, Error> {
    Template::new(text, place)?.constant(place)
}

/// Reads an environment variable, without the line end that `NAME=$(cat file)` leaves when the file is from Windows.
pub fn environment(name: &str, place: &str) -> Result<String, Error> {
    let value =
        std::env::var(name).map_err(|_| Error::Environment { place: place.into(), name: name.into() })?;
    Ok(value.trim_end_matches(['\r', '\n']).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Option<Value> {
        Template::new(text, "here").unwrap().fill(|name| (name == "id").then_some(Value::Integer(7)))
    }

    #[test]
    fn names_are_filled_in() {
        assert_eq!(
            filled("${CARGO_PKG_NAME}/${ctx.id} $5 $${x}"),
            Some(Value::text("spanfuzz-session/7 $5 ${x}"))
        );
        assert_eq!(filled("${ctx.id}"), Some(Value::Integer(7)));
        assert_eq!(filled("a${ctx.other}"), None);
    }

    #[test]
    fn any_text_can_be_escaped() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let text: String = (0..rng.usize(..8)).map(|_| ['$', '{', '}', 'é'][rng.usize(..4)]).collect();
            assert_eq!(filled(&text.replace("${", "$${")), Some(Value::text(text)));
        }
    }
}
