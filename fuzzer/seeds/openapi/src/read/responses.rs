//! Reads an operation's responses, and their links to other operations.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use super::node::Node;
use super::{Reader, keys_of};
use crate::description::{DescribedOperation, DescribedResponse, Link};

/// The limit on an operation's responses, on the media types of each, and on its links.
const MAX_RESPONSES: usize = 64;

impl Reader<'_> {
    /// `by_name` maps an operation's ID, or its method and path, to its index.
    pub(super) fn read_responses(
        &mut self,
        operation: &mut DescribedOperation,
        node: &Node,
        by_name: &HashMap<String, usize>,
    ) {
        let place = format!("a response of {}", operation.name);
        let responses = self.follow(&place, node.get("responses")).unwrap_or_default();
        for (status, response) in
            responses.entries().filter(|it| !it.0.starts_with(b"x-")).take(MAX_RESPONSES)
        {
            let response = self.follow(&place, response).unwrap_or_default();
            let listed = response.get("content");
            let listed = listed.entries().take(MAX_RESPONSES);
            let mut content: Vec<_> =
                listed.map(|it| (it.0.to_string(), self.schema(it.1.get("schema")))).collect();
            if let Some(schema) = response.find("schema").map(|schema| self.schema(schema)) {
                content.extend(self.media(node, "produces").into_iter().map(|media| (media, schema)));
            }
            let status = status.to_string().to_ascii_uppercase();
            operation.responses.push(DescribedResponse { status, content });
            let links = response.find("links").unwrap_or_else(|| response.get("x-links"));
            for (name, link) in links.entries().take(MAX_RESPONSES) {
                let place = format!("the link `{name}` of {}", operation.name);
                let Some(link) = self.follow(&place, link) else { continue };
                match by_name.get(&link_target(&link)) {
                    Some(&target) => operation.links.extend(links_to(target, &link)),
                    None => self.skip(&place, "it refers to an unknown operation".into()),
                }
                operation.links.truncate(MAX_RESPONSES);
            }
        }
    }
}

/// Returns the ID, or the method and path, of the operation that a link refers to.
fn link_target(link: &Node) -> String {
    let reference = percent_decode_str(&link.string("operationRef")).decode_utf8_lossy().into_owned();
    match &keys_of(&reference).collect::<Vec<_>>()[..] {
        [.., path, method] => format!("{} {path}", method.to_ascii_uppercase()),
        _ => link.string("operationId"),
    }
}

fn links_to(operation: usize, link: &Node) -> Vec<Link> {
    let (parameters, body) = (link.get("parameters"), link.get("requestBody"));
    let links = parameters.entries().chain(body.entries()).filter_map(|(name, expression)| {
        let places = ["path.", "query.", "header.", "cookie."];
        let name = places.iter().find_map(|place| name.strip_prefix(place.as_bytes())).unwrap_or(name);
        Some(Link { operation, parameter: name.into(), expression: expression.as_text()?.to_string() })
    });
    links.take(MAX_RESPONSES).collect()
}
