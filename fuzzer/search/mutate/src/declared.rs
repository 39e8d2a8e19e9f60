//! Routes that the services' code declares: where they are mounted, and a first request for each that is not known.

use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::{is_unsafe_to_read, request};
use spanfuzz_ir::{Codec, Mark, Operation, Part, ProtocolId, Sequence, Step, StepFlag, Value};
use spanfuzz_observation::Route;

use crate::Knowledge;
use crate::roam::headers_without_type;
use crate::value::unseen::{SAMPLE_DEPTH, samples};

/// A route's method and path segments, with every variable as `{name}`.
struct Template {
    method: String,
    segments: Vec<String>,
}

impl Template {
    /// Routers write a variable as `{id}`, `{id:[0-9]+}`, `:id`, `<id>` or `*rest`.
    fn parse(operation: &str) -> Option<Self> {
        let (method, path) = operation.split_once(' ')?;
        let segment = |text: &str| match text.split_once(['{', ':', '*', '<']) {
            Some((before, rest)) if before.is_empty() || text.contains('{') => {
                let name =
                    rest.trim_start_matches('*').split(|c: char| !c.is_alphanumeric() && c != '_').next();
                format!("{{{}}}", name.filter(|name| !name.is_empty()).unwrap_or("rest"))
            }
            _ => text.to_owned(),
        };
        let segments = path.strip_prefix('/')?.split('/').filter(|text| !matches!(*text, "" | "{$}"));
        let is_plain = operation.len() <= 512
            && operation.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
            && !path.contains(' ');
        (is_plain && METHODS.contains(&method))
            .then(|| Self { method: method.into(), segments: segments.map(segment).collect() })
    }

    /// What is left of the segments without the names of variables.
    fn shape(&self) -> Vec<&str> {
        self.segments.iter().map(|it| if is_variable(it) { "{}" } else { it }).collect()
    }
}

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

/// In a large API, a few routes of any group end like a known operation by chance.
const MAX_ROUTES_PER_VOTE: usize = 4;

fn is_variable(segment: &str) -> bool {
    segment.starts_with('{')
}

/// How the paths of a group become those of our operations: one prefix is removed, or another is added.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Mount {
    removed: Vec<String>,
    added: Vec<String>,
}

impl Mount {
    /// Returns the mount under which a declared route is a known operation.
    fn between(declared: &Template, known: &Template) -> Option<Self> {
        if declared.method != known.method {
            return None;
        }
        let (own, other) = (declared.shape(), known.shape());
        let (longer, shorter) = if own.len() > other.len() { (&own, &other) } else { (&other, &own) };
        let prefix = longer.strip_suffix(&shorter[..]).filter(|prefix| !prefix.contains(&"{}"))?;
        let prefix = prefix.iter().map(|it| it.to_string()).collect();
        let mount = if own.len() > other.len() {
            Self { removed: prefix, added: Vec::new() }
        } else {
            Self { removed: Vec::new(), added: prefix }
        };
        shorter.iter().any(|it| *it != "{}").then_some(mount)
    }

    fn apply(&self, declared: &Template) -> Option<Template> {
        let rest = declared.segments.strip_prefix(&self.removed[..])?;
        Some(Template { method: declared.method.clone(), segments: [&self.added, rest].concat() })
    }
}

/// The declared routes, under the names that they have as our operations.
#[derive(Default)]
pub struct Located {
    pub known: Vec<Route>,
    pub undocumented: Vec<Route>,
}

/// Each group is mounted where most of its routes are known operations. A group that has no known one is left out,
/// unless the other groups show that paths are declared in full.
pub fn locate<'a>(routes: &'a [Route], known: &[Operation]) -> Located {
    let known: Vec<_> = known.iter().filter_map(|name| Some((name, Template::parse(name)?))).collect();
    let declared: Vec<_> =
        routes.iter().filter_map(|route| Some((route, Template::parse(&route.operation)?))).collect();
    let mut by_last_segment = AHashMap::<_, Vec<_>>::new();
    for (name, template) in &known {
        by_last_segment.entry(template.shape().pop()).or_default().push((*name, template));
    }
    let similar = |template: &Template| {
        by_last_segment.get(&template.shape().pop()).into_iter().flatten().copied().collect::<Vec<_>>()
    };

    let mut votes = AHashMap::<&str, AHashMap<Mount, usize>>::new();
    for (route, template) in &declared {
        for mount in similar(template).into_iter().filter_map(|(_, other)| Mount::between(template, other)) {
            *votes.entry(&route.group).or_default().entry(mount).or_default() += 1;
        }
    }
    let winner = |(group, votes): (&&'a str, &AHashMap<Mount, usize>)| {
        let (mount, count) = votes.iter().min_by_key(|(mount, count)| (Reverse(*count), *mount))?;
        let size = declared.iter().filter(|(route, _)| route.group == *group).count();
        let is_supported = *mount == Mount::default() || count * MAX_ROUTES_PER_VOTE >= size.min(known.len());
        is_supported.then(|| (*group, mount.clone()))
    };
    let mounts: AHashMap<&str, Mount> = votes.iter().filter_map(winner).collect();
    let in_full =
        (!mounts.is_empty() && mounts.values().all(|mount| *mount == Mount::default())).then(Mount::default);

    let (mut located, mut seen) = (Located::default(), AHashSet::new());
    for (route, template) in &declared {
        let mount = mounts.get(route.group.as_str()).or(in_full.as_ref());
        let Some(own) = mount.and_then(|mount| mount.apply(template)) else { continue };
        let shape = own.shape();
        let is_same =
            |(_, other): &&(&Operation, Template)| other.method == own.method && other.shape() == shape;
        // One process may serve a group's routes under several prefixes.
        let is_elsewhere = |(_, other): (&Operation, &Template)| {
            Mount::between(template, other).is_some_and(|mount| votes[route.group.as_str()][&mount] > 1)
        };
        match known.iter().find(is_same) {
            Some((name, _)) => {
                located.known.push(Route { operation: name.to_string(), ..Route::clone(route) })
            }
            None if similar(template).into_iter().any(is_elsewhere) => {}
            None if seen.insert(format!("{} {}", own.method, shape.join("/"))) => {
                let operation = format!("{} /{}", own.method, own.segments.join("/"));
                located.undocumented.push(Route { operation, ..Route::clone(route) });
            }
            None => {}
        }
    }
    located
}

/// Returns how many of the route's variables the last step of an example has values for.
pub fn shared_variables(route: &Route, example: &Sequence) -> Option<usize> {
    let step = example.steps.last().filter(|step| step.protocol == ProtocolId::Http)?;
    let (own, other) = (Template::parse(&route.operation)?, Template::parse(&step.operation)?);
    let (own, other) = (own.shape(), other.shape());
    Some(own.iter().zip(&other).take_while(|(a, b)| a == b).filter(|(a, _)| **a == "{}").count())
}

/// Returns the example with its last step replaced by a request to the route, which takes over its IDs and headers.
///
/// Nothing describes what such a route does. So unless the system is disposable, a write is made only if it addresses an
/// object that the sequence creates. The guard checks that too.
pub fn first_request(route: &Route, example: &Sequence, knowledge: &Knowledge) -> Option<Sequence> {
    let (template, last) = (Template::parse(&route.operation)?, example.steps.last()?);
    let mut shared = shared_variables(route, example)?;
    let mut segments = Vec::new();
    for (at, segment) in template.segments.iter().enumerate() {
        segments.push(if !is_variable(segment) {
            Value::text(segment.as_bytes()).marked(Mark::Rare)
        } else if shared > 0 {
            shared -= 1;
            request::segment(&last.request, at)?.clone()
        } else {
            Value::Integer(1)
        });
    }
    let is_ours =
        |segment: &Value| request::reference(segment).is_some() || request::holds_fresh_value(segment);
    let is_allowed = if template.method == "GET" {
        !is_unsafe_to_read(route.operation.as_bytes())
    } else {
        knowledge.may_roam || segments.iter().any(is_ours)
    };
    if !is_allowed {
        return None;
    }

    let mut headers = headers_without_type(last)?;
    let mut parts = vec![
        (Part::Method.name(), Value::text(template.method.as_bytes()).marked(Mark::Pinned)),
        (Part::Path.name(), Value::encoded(Codec::Path, Value::list(segments), None)),
        (Part::Query.name(), Codec::Form.wrap(b"")?),
    ];
    let has_body = !matches!(&*template.method, "GET" | "DELETE");
    if has_body {
        headers.push(("content-type".into(), Value::text("application/json").marked(Mark::Rare)));
    }
    parts.push((Part::Headers.name(), Value::map(headers)));
    if has_body {
        let declared = knowledge
            .records
            .named(&route.body)
            .and_then(|_| samples(&route.body, knowledge, SAMPLE_DEPTH).into_iter().next());
        parts.push((
            Part::Body.name(),
            Value::encoded(Codec::Json, declared.unwrap_or(Value::Map(Default::default())), None),
        ));
    }
    let mut request = Value::map(parts);
    StepFlag::Generated.set(&mut request);
    let mut sequence = example.clone();
    *sequence.steps.last_mut()? =
        Step { operation: route.operation.as_str().into(), request, recorded_status: 0, ..last.clone() };
    Some(sequence.slice(sequence.steps.len() - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each route is a group and an operation.
    fn undocumented(routes: &[(&str, &str)], known: &[&str]) -> Vec<String> {
        let route = |&(group, operation): &(&str, &str)| Route {
            group: group.into(),
            operation: operation.into(),
            ..Route::default()
        };
        let located = locate(
            &routes.iter().map(route).collect::<Vec<_>>(),
            &known.iter().map(|&it| it.into()).collect::<Vec<_>>(),
        );
        located.undocumented.into_iter().map(|route| route.operation).collect()
    }

    #[test]
    fn a_group_is_mounted_where_its_known_routes_are() {
        let api = [("api", "GET /carts/:id"), ("api", "PUT /carts/{id:[0-9]+}/lock"), ("web", "GET /login")];
        assert_eq!(undocumented(&api, &["GET /v1/carts/{cart}"]), ["PUT /v1/carts/{id}/lock"]);
        assert_eq!(undocumented(&api, &["GET /carts/{cart}"]), ["PUT /carts/{id}/lock", "GET /login"]);
        assert_eq!(undocumented(&api, &["GET /other"]), [""; 0]);
        let hooks = ["GET /new", "GET /a", "GET /b", "GET /c", "GET /d"].map(|route| ("hooks", route));
        assert_eq!(
            undocumented(&hooks, &["GET /notes/new", "GET /e", "GET /f", "GET /g", "GET /h"]),
            [""; 0]
        );
        let servlets = ["GET /a", "GET /b", "GET /c", "GET /d", "GET /e", "GET /f"].map(|route| ("", route));
        assert_eq!(
            undocumented(&servlets, &["GET /x/a", "GET /x/b", "GET /x/c", "GET /y/d", "GET /y/e"]),
            ["GET /x/f"]
        );
        let below_base = [("", "GET /v1/a"), ("", "GET /v1/b/*"), ("", "GET /metrics"), ("", "GET /v1/x\ny")];
        assert_eq!(undocumented(&below_base, &["GET /a"]), ["GET /b/{rest}"]);
    }
}
