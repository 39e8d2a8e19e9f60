//! Operations that must never be sent.

use globset::{GlobSet, GlobSetBuilder};
use percent_encoding::percent_decode;
use spanfuzz_ir::http::Request;
use spanfuzz_session::operation_glob;

use crate::Error;

#[derive(Clone, Default)]
pub struct Exclusions {
    excluded: GlobSet,
    included: GlobSet,
    /// The same with `*` for each variable, so that they match the paths of their operations.
    included_paths: GlobSet,
}

impl Exclusions {
    /// `*` stands for any text. A pattern that starts with `/` holds for every method.
    pub fn new(patterns: &[String]) -> Result<Self, Error> {
        Ok(Self { excluded: globs("--exclude", patterns)?, ..Self::default() })
    }

    /// Also excludes all that matches none of these, if there are any.
    pub fn including(self, patterns: &[String]) -> Result<Self, Error> {
        let widened = |pattern: &String| {
            let segments = pattern.split('/').map(|it| if it.contains('{') { "*" } else { it });
            segments.collect::<Vec<_>>().join("/")
        };
        let paths: Vec<String> = patterns.iter().map(widened).collect();
        Ok(Self {
            included: globs("--include", patterns)?,
            included_paths: globs("--include", &paths)?,
            ..self
        })
    }

    pub fn covers_operation(&self, operation: &str) -> bool {
        !self.excluded.is_empty() && self.excluded.is_match(operation)
    }

    pub(crate) fn rule_out(&self, operation: &str) -> bool {
        self.covers_operation(operation) || !(self.included.is_empty() || self.included.is_match(operation))
    }

    /// A mutant of an included operation must still lead to an included path.
    pub fn allow(&self, operation: &str, request: &Request) -> bool {
        let is_included = || {
            let [_, cleaned] = readings(request);
            self.included.is_match(&cleaned)
                || (self.included.is_match(operation) && self.included_paths.is_match(&cleaned))
                || (self.included.is_match(operation) && operation.strip_suffix('/') == Some(&cleaned))
        };
        !self.covers_operation(operation)
            && !self.covers_request(request)
            && (self.included.is_empty() || is_included())
    }

    pub fn covers_request(&self, request: &Request) -> bool {
        !self.excluded.is_empty() && readings(request).iter().any(|line| self.excluded.is_match(line))
    }
}

fn globs(flag: &'static str, patterns: &[String]) -> Result<GlobSet, Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob = operation_glob(pattern);
        set.add(glob.map_err(|it| Error::Pattern {
            flag,
            pattern: pattern.clone(),
            why: it.kind().to_string(),
        })?);
    }
    set.build().map_err(|error| Error::Pattern { flag, pattern: patterns.join(", "), why: error.to_string() })
}

/// A mutated path can lead to another operation, so it is also judged as a lenient server would read it.
fn readings(request: &Request) -> [String; 2] {
    let path = percent_decode(request.path()).decode_utf8_lossy();
    let mut segments = Vec::new();
    for segment in path.split('/').map(|segment| segment.split(';').next().unwrap_or_default()) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    [format!("{} {path}", request.method), format!("{} /{}", request.method, segments.join("/"))]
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

    #[test]
    fn only_what_is_included_by_its_path_too_gets_through() {
        let included =
            Exclusions::default().including(&["GET /users/{id}".into(), "/docs/*".into()]).unwrap();
        let allow = |operation, target: &str| {
            included.allow(
                operation,
                &Request { method: "GET".into(), target: target.into(), ..Request::default() },
            )
        };
        assert!(allow("GET /users/{id}", "/users/7?full") && allow("GET /{unlisted}", "/docs/a"));
        assert!(
            !allow("GET /users/{id}", "/users/../admin") && !allow("GET /users/{id}/keys", "/users/7/keys")
        );
    }
}
