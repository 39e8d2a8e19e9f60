//! Identifies a site without its line number, so that it is still recognised after the code is edited.

/// The function that a site is in.
#[derive(Clone, Debug, Default)]
pub struct Anchor {
    pub name: String,
    /// The number of lines from the start of the function.
    pub offset: u64,
}

impl Anchor {
    /// Keeps the last two parts of the path, because the rest depends on where the code was built.
    pub fn new(file: &str, function: &str, offset: u64) -> Self {
        let start = file.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1);
        Self { name: format!("{} {}", &file[start..], enclosing_function(function)), offset }
    }

    /// Returns the anchor of a site that has both places. Its offset changes if either of them moves.
    pub fn join(self, other: Self) -> Self {
        let offset = self.offset.saturating_add(other.offset);
        Self { offset, ..self.with_detail(&other.name) }
    }

    /// Adds something else that distinguishes faults.
    pub fn with_detail(self, detail: &str) -> Self {
        Self { name: format!("{}\n{detail}", self.name), ..self }
    }
}

/// Returns the named function that contains a closure. Compilers number closures, so adding one renames the others.
pub(super) fn enclosing_function(function: &str) -> String {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let mut name = function.split("::{").next().unwrap_or_default();
    while name.ends_with(is_digit) {
        let bare = name.trim_end_matches(is_digit);
        let endings = [".func", ".gowrap", ".deferwrap", "-range", ".", "$"];
        let Some(rest) = endings.iter().find_map(|ending| bare.strip_suffix(ending)) else { break };
        name = rest;
    }
    let name = name.replace("lambda$", "");
    name.split('$').map(|part| part.trim_start_matches(is_digit)).collect::<Vec<_>>().join("$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closure_has_the_name_of_its_function_in_each_language() {
        for (function, named) in [
            ("main.(*Cart).Add.func2.1", "main.(*Cart).Add"),
            ("main.listV2-range1", "main.listV2"),
            ("shop.Cart.lambda$add$12", "shop.Cart.add"),
            ("shop.Cart$3.run", "shop.Cart$.run"),
            ("shop::add::{{closure}}", "shop::add"),
            ("shop::add::{closure#0}::{closure#1}", "shop::add"),
        ] {
            assert_eq!(enclosing_function(function), named);
        }
    }
}
