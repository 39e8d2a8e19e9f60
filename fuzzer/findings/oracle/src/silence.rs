//! `[[silence]]`: faults that the user does not want to hear of.

use crate::config::Silence;
use crate::fault::{Fault, kind};
use spanfuzz_ir::Pattern;

/// Covers a fault that agrees with everything that is given.
#[derive(Clone)]
pub(crate) struct Rule {
    id: Option<u64>,
    kind: Option<String>,
    service: Option<Pattern>,
    operation: Option<Pattern>,
    message: Option<Pattern>,
    location: Option<(Pattern, Option<u64>)>,
}

impl Rule {
    pub fn new(
        Silence { id, kind, service, operation, message, location }: &Silence,
    ) -> Result<Self, String> {
        if [id, kind, service, operation, message, location].into_iter().flatten().all(String::is_empty) {
            return Err(
                "it would silence everything\nGive id, kind, service, operation, message or location.".into(),
            );
        }
        if let Some(kind) = kind.as_deref().filter(|kind| !kind::ALL.contains(kind)) {
            return Err(format!("`{kind}` is no kind of finding\nGive one of {}.", kind::ALL.join(", ")));
        }
        let parse_id = |id: &String| {
            let parsed = u64::from_str_radix(id, 16).ok().filter(|_| id.len() == 16);
            parsed.ok_or(format!(
                "`{id}` is no finding's ID\nGive the name of its folder: 16 hexadecimal digits."
            ))
        };
        let parse_location = |text: &String| {
            let split = text.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
            let (file, line) = split.unwrap_or((text, None));
            (Pattern::new(&format!("*/{}", file.trim_start_matches('/'))), line)
        };
        Ok(Self {
            id: id.as_ref().map(parse_id).transpose()?,
            kind: kind.clone(),
            service: service.as_deref().map(Pattern::new),
            operation: operation.as_deref().map(Pattern::operation),
            message: message.as_ref().map(|text| Pattern::text(&format!("*{text}*"))),
            location: location.as_ref().map(parse_location),
        })
    }

    pub fn covers(&self, fault: &Fault) -> bool {
        let is_there = |(files, line): &(Pattern, Option<u64>)| {
            let location = fault.location.as_ref();
            location.is_some_and(|(file, at)| {
                line.is_none_or(|line| line == *at) && files.matches(&format!("/{file}"))
            })
        };
        self.id.is_none_or(|id| id == fault.id)
            && self.kind.as_ref().is_none_or(|kind| kind == fault.kind)
            && self
                .service
                .as_ref()
                .is_none_or(|it| fault.service.as_ref().is_some_and(|name| it.matches(name)))
            && self.operation.as_ref().is_none_or(|it| it.matches(&fault.operation))
            && self.location.as_ref().is_none_or(is_there)
            && self.message.as_ref().is_none_or(|it| it.matches(&fault.message))
    }
}
