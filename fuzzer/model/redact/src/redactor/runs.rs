//! Masks the requests and responses of one run, including the credentials that the target issued in it.

use spanfuzz_ir::credentials::{is_secret_header, split_scheme};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Reference, Step, Text, Value};
use spanfuzz_observation::{Exchange, Observation};

use super::Redactor;
use crate::known::KnownValues;
use crate::names::FieldKind;
use crate::spans::{self, Span};
use crate::text::{TextKind, TextSearch, through_escapes};

pub struct RunRedactor<'a> {
    redactor: &'a Redactor,
    /// The secrets in the run's whole responses. A text may have only a part of one, or lack the name before it.
    issued: KnownValues,
}

impl Redactor {
    pub fn for_run(&self, run: &Observation) -> RunRedactor<'_> {
        let mut issued = KnownValues::default();
        for exchange in &run.exchanges {
            for (_, reference) in referenced_credentials(&exchange.step) {
                if let Some(Exchange { response: Ok(source), .. }) = run.exchange(reference.step)
                    && let Some(live) = source.follow(&reference.hops)
                {
                    issued.add(&live.bytes());
                }
            }
            let Ok(response) = &exchange.response else { continue };
            for span in TextSearch::new(TextKind::Evidence, &[]).find_by_notation(&response.body) {
                // After a name such as `password`, a rejection has an explanation.
                if !response.body[span.clone()].contains(&b' ') {
                    issued.add_if_distinctive(&response.body[span]);
                }
            }
            for (name, value) in &response.headers {
                if is_secret_header(name) {
                    issued.add_if_distinctive(value);
                } else if name.eq_ignore_ascii_case(b"set-cookie")
                    && let Some((name, cookie)) =
                        Codec::Cookies.decode(value).unwrap_or_default().entries().first()
                    && FieldKind::Cookie.is_credential(name, &cookie.bytes())
                {
                    issued.add_if_distinctive(&cookie.bytes());
                }
            }
        }
        RunRedactor { redactor: self, issued }
    }

    /// Formats a step for display, without sending it.
    pub fn show(&self, step: &Step) -> String {
        let wire = Request::from_tree_for_display(&self.masked_step(step).request).wire_for(step.protocol);
        self.for_run(&Observation::default()).mask_known(wire)
    }
}

impl RunRedactor<'_> {
    /// Masks a text that a service has produced.
    pub fn text(&self, text: &str) -> String {
        let shared = &self.redactor.shared;
        let known = [&*shared.credentials.values(), &shared.pinned_values, &self.issued];
        let mut found = TextSearch::new(TextKind::Evidence, &known).find(text.as_bytes());
        found.extend(through_escapes(text.as_bytes(), &|text| shared.observed.borrow().find_operands(text)));
        masked(text, found)
    }

    /// Masks the values that later steps take from a response. They may look random, since they are often IDs.
    pub fn used_values(&self, text: String) -> String {
        self.mask_known(text)
    }

    /// Formats a request as it was sent. Only what is known to be secret is masked, since the rest is the evidence.
    pub fn wire(&self, exchange: &Exchange) -> String {
        let Exchange { step, bound, .. } = exchange;
        let mut tree = bound.clone();
        for (path, _) in referenced_credentials(step) {
            tree.replace_at(&path, Value::text(MASK));
        }
        self.redactor.mask_request(&step.operation, &mut tree);

        let mut request = exchange.request.clone();
        transfer(
            &Request::from_tree_for_display(bound),
            &Request::from_tree_for_display(&tree),
            &mut request,
        );
        for (name, value) in &mut request.headers {
            // A header that the step lacks was added by a login or a rule.
            let is_added = bound
                .field("headers")
                .and_then(|headers| headers.field(&**name))
                .is_none_or(|own| own.to_text() != *value);
            if is_added && is_secret_header(name) {
                *value = [split_scheme(value).0, MASK.as_bytes()].concat().into();
            }
        }
        self.mask_known(request.wire_for(step.protocol))
    }

    fn mask_known(&self, text: String) -> String {
        let shared = &self.redactor.shared;
        let known = [&*shared.credentials.values(), &shared.pinned_values, &self.issued];
        let found =
            through_escapes(text.as_bytes(), &|text| known.iter().flat_map(|it| it.find(text)).collect());
        masked(&text, found)
    }
}

fn masked(text: &str, found: Vec<Span>) -> String {
    spans::mask(text.as_bytes(), found).map_or_else(|| text.into(), |masked| Text::from(masked).to_string())
}

/// Returns the positions at which a step takes a credential from an earlier response.
fn referenced_credentials(step: &Step) -> Vec<(Vec<u32>, &Reference)> {
    let mut found = Vec::new();
    step.request.walk(|node, place| {
        if let Some(Mark::Reference(reference)) = node.outer_mark()
            && node.to_text() == *MASK
        {
            found.push((place.path.to_vec(), reference));
        }
        Descend::Yes
    });
    found
}

/// Makes the changes between a step's `plain` and `masked` requests in the request that was `sent`, which may also have
/// a base path, credentials and the edits of rules.
fn transfer(plain: &Request, masked: &Request, sent: &mut Request) {
    let path = match sent.path().strip_suffix(plain.path()) {
        Some(base) => [base, masked.path()].concat(),
        None if plain.path() != masked.path() => masked.path().into(),
        None => sent.path().into(),
    };
    let pairs =
        |request: &Request| request.query().split(|&byte| byte == b'&').map(Vec::from).collect::<Vec<_>>();
    let (plain_pairs, masked_pairs) = (pairs(plain), pairs(masked));
    let mut query = pairs(sent);
    for pair in &mut query {
        if let Some(index) = plain_pairs.iter().position(|plain| plain == pair) {
            *pair = masked_pairs.get(index).cloned().unwrap_or_default();
        }
    }
    let separator = &sent.target[sent.path().len()..sent.target.len() - sent.query().len()];
    sent.target = [&path, separator, &query.join(&b'&')].concat();

    for header in &mut sent.headers {
        let index = plain.headers.iter().position(|plain| plain.0.eq_ignore_ascii_case(&header.0));
        if let Some(index) = index
            && let Some(masked) = masked.headers.get(index)
            && plain.headers[index] != *masked
        {
            header.1 = masked.1.clone();
        }
    }
    if plain.body != masked.body {
        sent.body.clone_from(&masked.body);
    }
}
