//! `[[error-codes]]`: errors that a response reports in its body.

use memchr::memmem;
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{PathStep, Pattern, TreePath, Value};
use spanfuzz_observation::{EdgeTable, FindingKind, MatchedCode, Severity};

use super::blame::{Code, is_server_error};
use crate::config::{ErrorCode, Scalar};
use crate::record::{Record, Selector};
use crate::site::{Site, wording};
use crate::{Run, Symptom};

/// How much of a value or a body is shown.
const SHOWN: usize = 2000;

/// A code that has only these words names no cause. They can keep findings apart, but never merge them.
const VAGUE_WORDS: [&str; 16] = [
    "api",
    "bad",
    "code",
    "err",
    "error",
    "exception",
    "fail",
    "failed",
    "failure",
    "fatal",
    "fault",
    "internal",
    "request",
    "server",
    "system",
    "unknown",
];

pub(super) struct Rule {
    /// The path as the user wrote it, starting with `$`.
    pub name: String,
    path: TreePath,
    values: Vec<Pattern>,
    except: Vec<Pattern>,
    records: Selector,
    severity: Severity,
}

/// Returns the error codes in the responses of the step at this position.
pub(super) fn find(rules: &[Rule], run: &Run, position: usize) -> Vec<Code> {
    if rules.is_empty() {
        return Vec::new();
    }
    let calls = run.records().iter().filter(|record| record.step == position && !record.is_statement());
    calls
        .filter(|record| !is_server_error(record.status))
        .filter_map(|record| rules.iter().find_map(|rule| rule.code(record, run.edges)))
        .collect()
}

impl Rule {
    pub fn new(rule: &ErrorCode) -> Result<Self, String> {
        let rooted = match rule.path.strip_prefix('$') {
            Some(rest) => rest.into(),
            None if rule.path.starts_with('[') => rule.path.clone(),
            None => format!(".{}", rule.path),
        };
        let (path, rest) = TreePath::read(&rooted);
        if !rest.is_empty() {
            return Err(format!(
                "invalid path `{}`: expected one such as $.error.code or $.errors[*].code",
                rule.path
            ));
        }
        let patterns = |values: &[Scalar]| values.iter().map(|value| Pattern::text(&value.text())).collect();
        Ok(Self {
            name: format!("${rooted}"),
            path,
            values: patterns(&rule.values),
            except: patterns(&rule.except),
            records: Selector::new(rule.service.as_deref(), rule.operation.as_deref().unwrap_or("*"))?,
            severity: rule.severity.unwrap_or(Severity::Medium),
        })
    }

    fn code(&self, record: &Record, edges: &EdgeTable) -> Option<Code> {
        // A rejection is expected to carry an error code, so there only the values that the user lists are faults.
        let may_be_error = succeeded(record.status) || !self.values.is_empty();
        if !may_be_error || !self.may_be_in(record.response_bytes()) || !self.records.selects(record, edges) {
            return None;
        }
        let value = self.path.values(record.response()).into_iter().find(|value| self.is_error(value))?;
        let shown = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]).into_owned();
        let (code, body) = (shown(&value.bytes()), shown(record.response_bytes()));

        // A code that names its cause is one fault wherever it appears. A generic one, such as `500` or
        // `INTERNAL_ERROR`, is one fault for each operation.
        let step = &record.exchange.step;
        let is_prose = code.contains([' ', '{', '[']);
        let mut detail = if is_prose { wording(code.as_bytes(), &step.request) } else { code.clone() };
        let is_vague = words(detail.as_bytes()).iter().all(|word| VAGUE_WORDS.contains(&&**word));
        if ["true", "false"].contains(&&*code) || !code.contains(char::is_alphabetic) || is_vague {
            detail += &format!(" {}", step.operation);
        }
        let family = Some(self.name.clone());
        let site = Site { detail, family, ..Site::named(self.name.clone()).in_any_service() };
        let message = format!("{} is {code}\n{} -> {} {body}", self.name, record.operation, record.status);
        let symptom = Symptom::at(site, FindingKind::ErrorCode, self.severity, record.exchange, message);
        let error_code = Some(MatchedCode { path: self.name.clone(), value: code });
        let symptom = Symptom { service: record.service, status: record.status, error_code, ..symptom };
        Some(Code { call: record.call, symptom })
    }

    /// Avoids decoding a JSON object that does not contain the first field of the path.
    fn may_be_in(&self, body: &[u8]) -> bool {
        match (self.path.0.first(), body.first()) {
            (Some(PathStep::Field(name)), Some(b'{')) => memmem::find(body, name.as_bytes()).is_some(),
            _ => !body.is_empty(),
        }
    }

    fn is_error(&self, value: &Value) -> bool {
        let bytes = value.bytes();
        let text = String::from_utf8_lossy(&bytes);
        let is_listed = match &self.values[..] {
            [] => !["", "0", "false", "[]", "{}"].contains(&&*text),
            values => values.iter().any(|pattern| pattern.matches(&text)),
        };
        is_listed && !self.except.iter().any(|pattern| pattern.matches(&text))
    }
}
