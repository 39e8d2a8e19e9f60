//! Operations that must never be sent.

use globset::{GlobSet, GlobSetBuilder};
use percent_encoding::percent_decode;
use spanfuzz_ir::http::Request;
use spanfuzz_session::operation_glob;

use crate::Error;

#[derive(Clone, Default)]
pub struct Exclusions(GlobSet);

impl Exclusions {
    /// `*` stands for any text. A pattern that starts with `/` holds for every method.
    pub fn new(patterns: &[String]) -> Result<Self, Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let glob = operation_glob(pattern);
            set.add(glob.map_err(|error| Error::Pattern {
                pattern: pattern.clone(),
                why: error.kind().to_string(),
            })?);
        }
        let set = set
            .build()
            .map_err(|error| Error::Pattern { pattern: patterns.join(", "), why: error.to_string() });
        set.map(Self)
    }

    pub fn covers_operation(&self, operation: &str) -> bool {
        !self.0.is_empty() && self.0.is_match(operation)
    }

    /// A mutated path can lead to another operation, so it is also judged as a lenient server would read it.
    pub fn covers_request(&self, request: &Request) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let path = percent_decode(request.path()).decode_utf8_lossy();
        let mut segments = Vec::new();
        for segment in path.split('/').map(|segment| segment.split(';').next().unwrap_or_default()) {
            match segment {
                "" | "." => {}
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        let cleaned = format!("/{}", segments.join("/"));
        [&*path, &cleaned].iter().any(|path| self.0.is_match(format!("{} {path}", request.method)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_an_excluded_path_gets_through() {
        let patterns = ["POST /admin/quit", "/reset*", "DELETE /users/{id}"].map(String::from);
        let exclusions = Exclusions::new(&patterns).unwrap();
        let covers = |target: &str| {
            exclusions.covers_request(&Request {
                method: "POST".into(),
                target: target.into(),
                ..Request::default()
            })
        };
        for target in
            ["/admin/quit?now", "/admin/%71uit/", "/a/../admin//Quit", "/admin/.%2Fquit;x", "/reset/all"]
        {
            assert!(covers(target), "{target}");
        }
        assert!(!covers("/admin/quits") && !covers("/orders?next=/reset"));
        assert!(
            exclusions.covers_operation("DELETE /users/{id}")
                && !exclusions.covers_operation("GET /users/{id}")
        );
        assert!(Exclusions::new(&["GET /[".into()]).is_err());
    }
}
