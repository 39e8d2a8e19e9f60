//! `[[silence]]`: faults that the user does not want reported.

use spanfuzz_ir::Pattern;
use spanfuzz_observation::FindingKind;

use crate::config::operation_pattern;
use crate::{Fault, Silence};

/// Matches a fault that agrees with every field that is set.
pub(crate) struct Rule {
    id: Option<u64>,
    kind: Option<FindingKind>,
    service: Option<Pattern>,
    operation: Option<Pattern>,
    message: Option<Pattern>,
    file: Option<Pattern>,
    line: Option<u64>,
}

impl Rule {
    /// `kinds` are those that the registered oracles report.
    pub fn new(rule: &Silence, kinds: &[FindingKind]) -> Result<Self, String> {
        let Silence { id, kind, service, operation, message, location } = rule;
        if [id, kind, service, operation, message, location].into_iter().flatten().all(String::is_empty) {
            return Err(
                "it would silence everything\nGive id, kind, service, operation, message or location.".into(),
            );
        }
        let kind = kind.as_deref().map(FindingKind::from);
        if let Some(kind) = &kind
            && !kinds.contains(kind)
        {
            let names: Vec<_> = kinds.iter().map(FindingKind::name).collect();
            return Err(format!("unknown kind of finding `{kind}`\nGive one of {}.", names.join(", ")));
        }
        let (mut file, mut line) = (location.as_deref(), None);
        if let Some((before, after)) = file.and_then(|text| text.rsplit_once(':'))
            && let Ok(number) = after.parse()
        {
            file = Some(before);
            line = Some(number);
        }
        Ok(Self {
            id: id.as_deref().map(parse_id).transpose()?,
            kind,
            service: service.as_deref().map(Pattern::new),
            operation: operation.as_deref().map(operation_pattern).transpose()?,
            message: message.as_ref().map(|text| Pattern::text(&format!("*{text}*"))),
            file: file.map(|file| Pattern::new(&format!("*/{}", file.trim_start_matches('/')))),
            line,
        })
    }

    pub fn matches(&self, fault: &Fault) -> bool {
        let (service, location) = (fault.service.as_ref(), fault.location.as_ref());
        self.id.is_none_or(|id| id == fault.signature.id)
            && self.kind.as_ref().is_none_or(|kind| *kind == fault.kind)
            && self.service.as_ref().is_none_or(|pattern| service.is_some_and(|name| pattern.matches(name)))
            && self.operation.as_ref().is_none_or(|pattern| pattern.matches(&fault.operation))
            && self.line.is_none_or(|line| location.is_some_and(|at| at.line == line))
            && self
                .file
                .as_ref()
                .is_none_or(|file| location.is_some_and(|at| file.matches(&format!("/{}", at.file))))
            && self.message.as_ref().is_none_or(|pattern| pattern.matches(&fault.message))
    }
}

fn parse_id(text: &str) -> Result<u64, String> {
    match u64::from_str_radix(text, 16) {
        Ok(id) if text.len() == 16 => Ok(id),
        _ => Err(format!(
            "invalid ID `{text}`: expected 16 hexadecimal digits\nGive the name of the finding's folder."
        )),
    }
}
