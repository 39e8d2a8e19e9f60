//! The hooks in libraries that parse or validate input.

use super::Hook;

const STRING: &str = "src/regex/string.rs";

pub const REGEX: Hook = Hook {
    purpose: "patterns",
    oldest: [1, 10, 3],
    edits: &[
        (
            STRING,
            &[(
                "self.meta.search_half(&input).is_some()",
                "… || { crate::spanfuzz::missed(self, haystack, start); false }",
            )],
        ),
        (
            STRING,
            &[(
                ".map(|m| Match::new(haystack, m.start(), m.end()))",
                "….or_else(|| { crate::spanfuzz::missed(self, haystack, start); None })",
            )],
        ),
        (
            STRING,
            &[(
                "self.meta.search_captures(&input, &mut caps);",
                "… if !caps.is_match() { crate::spanfuzz::missed(self, haystack, start) }",
            )],
        ),
    ],
};

const PARSE: &[(&str, &str)] = &[(
    "parse(&mut parsed, s, StrftimeItems::new(fmt))",
    "….map_err(|error| crate::spanfuzz::failed(error, s, fmt))",
)];

pub const CHRONO: Hook = Hook {
    purpose: "layouts of times",
    oldest: [0, 4, 35],
    edits: &[
        ("src/datetime/mod.rs", PARSE),
        ("src/naive/date/mod.rs", PARSE),
        ("src/naive/datetime/mod.rs", PARSE),
        ("src/naive/time/mod.rs", PARSE),
    ],
};

pub const VALIDATOR: Hook = Hook {
    purpose: "constraints",
    oldest: [0, 16, 0],
    edits: &[(
        "src/types.rs",
        &[(
            "pub fn add(&mut self, field: &'static str, error: ValidationError) {",
            "… crate::spanfuzz::see(&error);",
        )],
    )],
};
