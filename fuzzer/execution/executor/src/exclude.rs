//! Applies `--exclude` and `--include`, which decide the operations and paths that may be sent.

use percent_encoding::percent_decode;
use spanfuzz_ir::Pattern;
use spanfuzz_ir::http::Request;

use crate::Error;

#[derive(Clone, Default)]
pub struct Exclusions {
    excluded: Vec<Pattern>,
    included: Vec<Pattern>,
    /// The included patterns with `*` in place of each segment that has a variable. These match the concrete paths
    /// of the included operations, even when a variable's value contains slashes.
    included_paths: Vec<Pattern>,
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, Error> {
        Ok(Self { excluded: parse("--exclude", patterns)?, ..Self::default() })
    }

    /// Also excludes everything that matches none of these patterns, unless there are no patterns.
    pub fn including(self, patterns: &[String]) -> Result<Self, Error> {
        let widen = |pattern: &String| {
            let segments =
                pattern.split('/').map(|segment| if segment.contains('{') { "*" } else { segment });
            segments.collect::<Vec<_>>().join("/")
        };
        let paths: Vec<String> = patterns.iter().map(widen).collect();
        Ok(Self {
            included: parse("--include", patterns)?,
            included_paths: parse("--include", &paths)?,
            ..self
        })
    }

    /// Whether `--exclude` matches this operation.
    pub fn excludes_operation(&self, operation: &str) -> bool {
        any_matches(&self.excluded, operation)
    }

    /// Whether `--exclude` matches the method and path of this request.
    pub fn excludes_request(&self, request: &Request) -> bool {
        !self.excluded.is_empty()
            && request_lines(request).iter().any(|line| any_matches(&self.excluded, line))
    }

    /// Whether either flag keeps this operation from being sent.
    pub(crate) fn forbids_operation(&self, operation: &str) -> bool {
        self.excludes_operation(operation)
            || !(self.included.is_empty() || any_matches(&self.included, operation))
    }

    /// Whether both flags let this request be sent.
    pub fn allows(&self, operation: &str, request: &Request) -> bool {
        !self.excludes_operation(operation)
            && !self.excludes_request(request)
            && self.includes(operation, request)
    }

    /// A mutant of an included operation is included only if it still leads to an included path.
    fn includes(&self, operation: &str, request: &Request) -> bool {
        if self.included.is_empty() {
            return true;
        }
        let [_, line] = request_lines(request);
        any_matches(&self.included, &line)
            || (any_matches(&self.included, operation)
                && (any_matches(&self.included_paths, &line) || operation.strip_suffix('/') == Some(&line)))
    }
}

fn parse(flag: &'static str, patterns: &[String]) -> Result<Vec<Pattern>, Error> {
    let parse_one = |pattern: &String| {
        Pattern::parse(pattern).map_err(|error| Error::Pattern {
            flag,
            pattern: pattern.clone(),
            why: error.to_string(),
        })
    };
    patterns.iter().map(parse_one).collect()
}

fn any_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches_name(name))
}

/// Returns the method with the decoded path, and the method with the path as a lenient server would normalise it.
/// A mutated path can reach another operation in either form.
fn request_lines(request: &Request) -> [String; 2] {
    let path = percent_decode(request.path()).decode_utf8_lossy();
    let mut segments = Vec::new();
    for segment in path.split('/').map(|segment| segment.split(';').next().unwrap_or_default()) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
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
            exclusions.excludes_request(&Request {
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
            exclusions.excludes_operation("DELETE /users/{id}")
                && !exclusions.excludes_operation("GET /users/{id}")
        );
        assert!(Exclusions::new(&["GET /[".into()]).is_err());
    }

    #[test]
    fn a_request_is_included_only_if_its_path_is_too() {
        let included =
            Exclusions::default().including(&["GET /users/{id}".into(), "/docs/*".into()]).unwrap();
        let allow = |operation, target: &str| {
            included.allows(
                operation,
                &Request { method: "GET".into(), target: target.into(), ..Request::default() },
            )
        };
        assert!(allow("GET /users/{id}", "/users/7?full") && allow("GET /{unlisted}", "/docs/a"));
        assert!(
            !allow("GET /users/{id}", "/users/../admin") && !allow("GET /users/{id}/keys", "/users/7/keys")
        );
        assert!(!allow("GET /users/me", "/users/me") && included.forbids_operation("GET /users/me"));
    }
}
