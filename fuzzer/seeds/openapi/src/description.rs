//! What a description says, in the same terms for every version of the format.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use spanfuzz_api::Model;
use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::{Operation, Text, Value};

use crate::schema::{SchemaId, Schemas};

#[derive(Debug)]
pub struct Description {
    pub(crate) operations: Vec<DescribedOperation>,
    pub(crate) schemas: Schemas,
    pub(crate) is_credential: fn(Place, &[u8]) -> bool,
    /// What could not be used: where it stands, and why.
    pub skipped: Vec<(String, String)>,
    pub(crate) routes: OnceLock<Routes>,
}

/// Finds operations by their routes.
#[derive(Debug)]
pub(crate) struct Routes {
    model: Model,
    positions: HashMap<Operation, usize>,
}

#[derive(Debug)]
pub(crate) struct DescribedOperation {
    /// `POST /v1/orders/{orderId}/pay`, with the base path.
    pub name: Operation,
    pub method: String,
    pub segments: Vec<Vec<Piece>>,
    /// The part of the path that comes from `servers` or `basePath`, such as `/v1`. It may be empty.
    pub base_path: String,
    /// Some descriptions tell operations apart by a query in the path.
    pub fixed_query: String,
    pub parameters: Vec<Parameter>,
    /// The forms that the body may take, the most tractable first.
    pub bodies: Vec<Body>,
    pub answers: Vec<Answer>,
    pub credentials: Vec<Credential>,
    pub links: Vec<Link>,
    /// The kind of file that its path or its description speaks of.
    pub file: Option<&'static SampleFile>,
}

/// A part of a path segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Fixed(String),
    Variable(Text),
}

/// Where a value goes in a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
    Body,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: Text,
    pub place: Place,
    pub required: bool,
    pub schema: SchemaId,
    pub example: Option<Value>,
    pub style: Style,
}

/// How a list or an object is written where there is only text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Joined(u8),
    Exploded,
    Label { explode: bool },
    Matrix { explode: bool },
    Deep,
    Json,
}

#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub media: String,
    pub schema: SchemaId,
    pub example: Option<Value>,
    /// How the fields of a form are written, where that is said.
    pub styles: Vec<(Text, Style)>,
    pub part_types: Vec<(Text, String)>,
}

impl Body {
    pub fn is_form(&self) -> bool {
        essence(&self.media) == "application/x-www-form-urlencoded"
    }

    pub fn is_multipart(&self) -> bool {
        essence(&self.media).starts_with("multipart/")
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    /// `200`, `2XX` or `DEFAULT`.
    pub status: String,
    pub content: Vec<(String, SchemaId)>,
}

/// Says that a parameter of another operation takes a value from this one.
#[derive(Debug)]
pub(crate) struct Link {
    pub operation: usize,
    pub parameter: Text,
    /// Such as `$response.body#/id`.
    pub expression: String,
}

/// What a security scheme puts in a request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    pub place: Place,
    pub name: String,
    /// What stands before the secret, such as `Bearer `.
    pub prefix: String,
}

impl Credential {
    /// How a user gives it.
    pub fn advice(&self) -> String {
        let name = self.name.replace(char::is_control, " ");
        match (self.place, &*self.prefix) {
            (_, "Basic ") => "a user and a password under [auth.basic] in spanfuzz.toml".into(),
            (Place::Query, _) => format!("`{name}` under [auth.query] in spanfuzz.toml"),
            (Place::Cookie, _) => format!("--header 'Cookie: {name}=…'"),
            (_, prefix) => format!("--header '{name}: {prefix}…'"),
        }
    }
}

impl Piece {
    /// From a part of a path as it is written in a URL.
    pub fn fixed(text: &str) -> Self {
        Self::Fixed(percent_decode_str(text).decode_utf8_lossy().into_owned())
    }
}

impl Description {
    /// The names of the operations, such as `GET /v1/orders/{orderId}`.
    pub fn operations(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(|operation| &*operation.name)
    }

    /// Puts this path in place of the base path of every operation. `/` removes the base path.
    pub fn set_base_path(&mut self, path: &str) {
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        self.routes.take();
        let base_path: String = segments.iter().flat_map(|segment| ["/", segment]).collect();
        for operation in &mut self.operations {
            operation.name = format!("{} {base_path}{}", operation.method, operation.path()).into();
            let old_length = operation.base_path.matches('/').count().min(operation.segments.len());
            operation
                .segments
                .splice(..old_length, segments.iter().map(|segment| vec![Piece::fixed(segment)]));
            operation.base_path.clone_from(&base_path);
            let in_path: Vec<&Text> =
                operation.segments.iter().flat_map(|pieces| variables(pieces)).collect();
            operation.parameters.retain(|it| it.place != Place::Path || in_path.contains(&&it.name));
        }
    }

    /// The base path, such as `/v1`, if all operations have the same one.
    pub fn base_path(&self) -> Option<&str> {
        let first = &self.operations.first()?.base_path;
        if self.operations.iter().all(|operation| operation.base_path == *first) { Some(first) } else { None }
    }

    /// The paths of the GET operations that have no variable in them, without the base path.
    pub fn fixed_reads(&self) -> impl Iterator<Item = &str> {
        let reads = self.operations.iter().filter(|operation| operation.method == "GET");
        reads.map(DescribedOperation::path).filter(|path| !path.contains(['{', '#']) && !path.contains("/:"))
    }

    /// The credentials that any operation asks for.
    pub fn credentials(&self) -> Vec<&Credential> {
        let mut all: Vec<_> = self.operations.iter().flat_map(|operation| &operation.credentials).collect();
        all.sort();
        all.dedup();
        all
    }

    /// The operation that serves `GET /orders/7` or `GET /orders/{id}`. A fixed segment wins over a variable.
    pub(crate) fn find(&self, request: &str) -> Option<usize> {
        let Routes { model, positions } = self.routes.get_or_init(|| Routes {
            model: Model::new(self.operations()),
            positions: self
                .operations
                .iter()
                .enumerate()
                .rev()
                .map(|(at, it)| (it.name.clone(), at))
                .collect(),
        });
        let (method, path) = request.split_once(' ')?;
        let tree = || Value::map([("method", Value::text(method)), ("path", Value::text(path))]);
        let id = model.id_of(request).or_else(|| model.route(&tree(), None))?;
        positions.get(&model.operations()[id].name).copied()
    }

    /// Whether an operation has a parameter of this name, or such a field at any depth of a body.
    pub fn has_field(&self, operation: &str, name: &str) -> bool {
        let Some(operation) = self.find(operation).map(|at| &self.operations[at]) else { return false };
        let mut waiting: Vec<SchemaId> = operation.bodies.iter().map(|body| body.schema).collect();
        let mut seen = HashSet::new();
        while let Some(id) = waiting.pop() {
            let schema = self.schemas.get(id);
            if schema.property(&name.into()).is_some() {
                return true;
            }
            if seen.insert(id) {
                let properties = schema.properties.iter().flat_map(|(_, ids)| ids);
                let arms = schema.unions.iter().chain(&schema.subtypes).flat_map(|arms| arms.iter());
                waiting.extend(properties.chain(&schema.items).chain(&schema.all_of).chain(arms));
            }
        }
        operation.parameters.iter().any(|parameter| parameter.name == *name)
    }
}

pub(crate) fn variables(pieces: &[Piece]) -> impl Iterator<Item = &Text> {
    pieces.iter().filter_map(|piece| if let Piece::Variable(name) = piece { Some(name) } else { None })
}

impl DescribedOperation {
    /// The path as it stands under `paths`, without the base path.
    pub fn path(&self) -> &str {
        &self.name[self.method.len() + 1 + self.base_path.len()..]
    }

    /// What is described for a status: by itself, by its class, or by default.
    pub fn answer(&self, status: u16) -> Option<&Answer> {
        let keys = [status.to_string(), format!("{}XX", status / 100), "DEFAULT".into()];
        keys.iter().find_map(|key| self.answers.iter().find(|answer| answer.status == *key))
    }
}

/// A media type without its parameters, in lower case.
pub(crate) fn essence(media: &str) -> String {
    media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn is_json(media: &str) -> bool {
    let essence = essence(media);
    essence.ends_with("/json") || essence.ends_with("+json")
}
