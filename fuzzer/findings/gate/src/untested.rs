//! Recognises a run whose requests never got past the door, so that its lack of findings says nothing.

use std::collections::BTreeMap;

use spanfuzz_ir::Operation;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::Summary;
use spanfuzz_observation::text::{count, grouped, one_line, status_text};

const CHECK_CREDENTIALS: &str = "Give valid credentials with --header, or in [auth] of spanfuzz.toml; \
                                 recorded ones are never replayed. `spanfuzz doctor` checks them.";

/// The responses of the run between two summaries.
pub struct RunResponses {
    /// The number of requests by status, for each operation that was sent.
    operations: Vec<(Operation, BTreeMap<u16, u64>)>,
}

impl RunResponses {
    pub fn between(before: &Summary, after: &Summary) -> Self {
        let mut operations = Vec::new();
        for (name, operation) in &after.operations {
            let mut statuses = operation.statuses.clone();
            statuses.retain(|status, requests| {
                let earlier = before.operations.get(name).and_then(|it| it.statuses.get(status));
                *requests = requests.saturating_sub(earlier.copied().unwrap_or_default());
                *requests > 0
            });
            if !statuses.is_empty() {
                operations.push((name.as_str().into(), statuses));
            }
        }
        Self { operations }
    }

    /// If no operation succeeded, returns the cause, and the fix on a second line.
    pub fn nothing_succeeded(&self) -> Option<String> {
        let mut total = BTreeMap::new();
        for (&status, requests) in self.operations.iter().flat_map(|(_, statuses)| statuses) {
            if succeeded(status) {
                return None;
            }
            *total.entry(status).or_default() += requests;
        }
        let Some(status) = most_common(&total) else {
            return Some(
                "nothing was tested, since the run ended before any operation had a response\n\
                 Give it a longer --time, or see with --dry-run which requests it may send."
                    .into(),
            );
        };
        let fix = match status {
            401 | 403 | 407 | 419 => CHECK_CREDENTIALS,
            404 | 405 => "Check the path of --url, and --base-path. `spanfuzz trace` shows each response.",
            421 => {
                "Check the scheme, host and port of --url. `spanfuzz trace` shows where the service redirects to."
            }
            429 | 503 => "Check that the service is ready, or lower --rate.",
            0 => "Check that --url has the service's protocol, or raise --timeout.",
            _ => "Correct the seeds, or record them again. `spanfuzz trace` shows each response.",
        };
        Some(format!(
            "nothing was tested, since no operation succeeded: {} of {} got {}\n{fix}",
            grouped(total[&status]),
            count(total.values().sum::<u64>(), "request"),
            status_text(status)
        ))
    }

    /// If only what needs no login succeeded, such as a health check, returns the cause and the fix.
    pub fn only_public_succeeded(&self) -> Option<String> {
        let mut public = Vec::new();
        let (mut unauthorised, mut forbidden) = (0, 0);
        for (operation, statuses) in &self.operations {
            if statuses.keys().copied().any(succeeded) {
                public.push(operation);
            } else {
                unauthorised += usize::from(matches!(most_common(statuses), Some(401 | 407 | 419)));
                forbidden += usize::from(most_common(statuses) == Some(403));
            }
        }
        let (denied, failing) = (unauthorised + forbidden, self.operations.len() - public.len());
        let is_plain_read = |operation: &&Operation| operation.is_read() && !operation.path().contains('{');
        let looks_public = public.len() == 1 || public.iter().all(is_plain_read);
        // A 403 may also mean that the user is logged in and lacks one permission, so it takes more of them.
        let is_outnumbered = unauthorised >= public.len() || denied > public.len();
        // A few operations may fail before the service looks at the credentials.
        let is_all_denied = denied * 5 >= failing * 4;
        let first = one_line(public.first()?);
        if !(looks_public && is_outnumbered && is_all_denied) {
            return None;
        }
        let others = if public.len() > 1 { format!(" and {} more", public.len() - 1) } else { String::new() };
        Some(format!(
            "nothing behind the login was tested: only {first}{others} succeeded, and {} got 401 or 403\n\
             {CHECK_CREDENTIALS}\nTo test only the public operations, --exclude the others.",
            count(denied, "operation")
        ))
    }
}

fn most_common(statuses: &BTreeMap<u16, u64>) -> Option<u16> {
    statuses.iter().max_by_key(|(_, requests)| **requests).map(|(status, _)| *status)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(responses: &[(&str, u16)]) -> Summary {
        let mut summary = Summary::default();
        for &(name, status) in responses {
            *summary.operations.entry(name.into()).or_default().statuses.entry(status).or_default() += 1;
        }
        summary
    }

    #[test]
    fn an_earlier_success_does_not_count() {
        let before = summary(&[("GET /a", 200)]);
        let after = summary(&[("GET /a", 200), ("GET /a", 404), ("GET /a", 404), ("GET /b", 400)]);
        let why = RunResponses::between(&before, &after).nothing_succeeded().unwrap();
        assert!(why.contains("2 of 3 requests got 404\nCheck the path"), "{why}");
        assert!(RunResponses::between(&after, &after).nothing_succeeded().unwrap().contains("ended before"));
        assert_eq!(RunResponses::between(&Summary::default(), &after).nothing_succeeded(), None);
    }

    #[test]
    fn public_operations_alone_are_not_enough() {
        let cases: [(&[(&str, u16)], bool); 7] = [
            (&[("GET /up", 200), ("POST /a", 401)], true),
            (&[("GRPC /Health/Check", 200), ("GRPC /A/B", 403), ("GRPC /A/C", 403)], true),
            (&[("GET /up", 200), ("GET /version", 200), ("GET /a", 401), ("GET /b", 401)], true),
            (&[("GET /a", 200), ("POST /admin", 403)], false),
            (&[("GET /a", 200), ("GET /b", 200), ("POST /admin", 401)], false),
            (&[("GET /a", 200), ("POST /a", 201), ("GET /b", 401), ("GET /c", 401), ("GET /d", 401)], false),
            (&[("GET /a", 200), ("POST /a", 400), ("GET /b", 401)], false),
        ];
        for (responses, is_untested) in cases {
            let why = RunResponses::between(&Summary::default(), &summary(responses)).only_public_succeeded();
            assert_eq!(why.is_some(), is_untested, "{responses:?}");
        }
    }
}
