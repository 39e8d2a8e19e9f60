//! A parsed API description, in a form that is the same for every version of the format.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use spanfuzz_api::{DeclaredResult, Model};
use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::{Operation, Part, Text, Value};

use crate::schema::{Kind, SchemaId, Schemas};

#[derive(Debug)]
pub struct Description {
    pub(crate) operations: Vec<DescribedOperation>,
    pub(crate) schemas: Schemas,
    pub(crate) is_credential: fn(Place, &[u8]) -> bool,
    pub skipped: Vec<SkippedItem>,
    pub(crate) routes: OnceLock<Routes>,
}

/// A part of the description that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SkippedItem {
    pub place: String,
    pub why: String,
}

/// An index of the operations by route.
#[derive(Debug)]
pub(crate) struct Routes {
    model: Model,
    positions: HashMap<Operation, usize>,
}

#[derive(Debug)]
pub(crate) struct DescribedOperation {
    /// The method and the path including the base path, such as `POST /v1/orders/{orderId}/pay`.
    pub name: Operation,
    pub segments: Vec<Vec<Piece>>,
    /// The part of the path that comes from `servers` or `basePath`, such as `/v1`. It may be empty.
    pub base_path: String,
    /// A query that is written in the path. Some descriptions use it to distinguish operations.
    pub fixed_query: String,
    pub parameters: Vec<Parameter>,
    /// The possible bodies, with the best supported media type first.
    pub bodies: Vec<Body>,
    pub responses: Vec<DescribedResponse>,
    pub credentials: Vec<Credential>,
    pub links: Vec<Link>,
    /// The type of file that its path or its description mentions.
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

impl Parameter {
    /// Creates a required parameter that the description does not declare.
    pub fn undescribed(name: Text, place: Place, style: Style) -> Self {
        Self { name, place, required: true, schema: SchemaId::default(), example: None, style }
    }
}

/// How a list or an object is serialised in a path, query, header or form.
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
    /// The serialisation styles of form fields, where the description gives them.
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
pub(crate) struct DescribedResponse {
    /// `200`, `2XX` or `DEFAULT`.
    pub status: String,
    pub content: Vec<(String, SchemaId)>,
}

/// An OpenAPI link: a parameter of another operation takes its value from this one.
#[derive(Debug)]
pub(crate) struct Link {
    pub operation: usize,
    pub parameter: Text,
    /// A runtime expression, such as `$response.body#/id`.
    pub expression: String,
}

/// A credential that a security scheme adds to a request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    pub place: Place,
    pub name: String,
    /// The text before the secret, such as `Bearer `.
    pub prefix: String,
}

impl Credential {
    /// Returns the flag or setting with which a user supplies this credential.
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
    /// Creates a fixed piece from percent-encoded text.
    pub fn fixed(text: &str) -> Self {
        Self::Fixed(percent_decode_str(text).decode_utf8_lossy().into_owned())
    }
}

impl Description {
    /// The names of the operations, such as `GET /v1/orders/{orderId}`.
    pub fn operations(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(|operation| &*operation.name)
    }

    /// The names of the operations, each with what its successful responses are said to hold.
    pub fn declared_results(&self) -> impl Iterator<Item = (&str, DeclaredResult)> {
        self.operations.iter().map(|operation| (&*operation.name, self.declared_result(operation)))
    }

    /// The names of the operations that take anything besides headers and booleans.
    pub fn operations_with_data(&self) -> impl Iterator<Item = &str> {
        let is_boolean = |ids: &[SchemaId]| self.schemas.merged(ids, None).kind() == Kind::Boolean;
        let is_data = move |parameter: &Parameter| {
            matches!(parameter.place, Place::Path | Place::Query) && !is_boolean(&[parameter.schema])
        };
        let has_data = move |body: &Body| {
            let properties = &self.schemas.merged(&[body.schema], None).properties;
            properties.is_empty() || !properties.iter().all(|(_, ids)| is_boolean(ids))
        };
        let takes_data = move |operation: &&DescribedOperation| {
            operation.parameters.iter().any(is_data) || operation.bodies.iter().any(has_data)
        };
        self.operations.iter().filter(takes_data).map(|operation| &*operation.name)
    }

    fn declared_result(&self, operation: &DescribedOperation) -> DeclaredResult {
        let statuses: Vec<&str> = operation.successes().map(|response| &*response.status).collect();
        if statuses.contains(&"201") {
            return DeclaredResult::Created;
        }
        let Some((_, id)) = operation.successes().flat_map(|response| &response.content).next() else {
            let is_empty = !statuses.is_empty() && statuses.iter().all(|it| matches!(*it, "202" | "204"));
            return if is_empty { DeclaredResult::Nothing } else { DeclaredResult::Unknown };
        };
        let schema = self.schemas.merged(&[*id], None);
        let holds_objects = |ids: &[SchemaId]| {
            let list = self.schemas.merged(ids, None);
            list.kind() == Kind::Array && self.schemas.merged(&list.items, None).kind() == Kind::Object
        };
        match schema.kind() {
            Kind::Array => DeclaredResult::List,
            Kind::Object if schema.properties.iter().any(|(_, ids)| holds_objects(ids)) => {
                DeclaredResult::List
            }
            Kind::Object if !schema.properties.is_empty() => DeclaredResult::Object,
            _ => DeclaredResult::Unknown,
        }
    }

    /// Replaces the base path of every operation. `/` removes the base path.
    pub fn set_base_path(&mut self, path: &str) {
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        self.routes.take();
        let base_path: String = segments.iter().flat_map(|segment| ["/", segment]).collect();
        for operation in &mut self.operations {
            operation.name = Operation::new(operation.method(), &format!("{base_path}{}", operation.path()));
            let old_length = operation.base_path.matches('/').count().min(operation.segments.len());
            let pieces = segments.iter().map(|segment| vec![Piece::fixed(segment)]);
            operation.segments.splice(..old_length, pieces);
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

    /// Returns the paths of the GET operations that have no path variables, without the base path.
    pub fn static_get_paths(&self) -> impl Iterator<Item = &str> {
        let reads = self.operations.iter().filter(|operation| operation.method() == "GET");
        reads.map(DescribedOperation::path).filter(|path| !path.contains(['{', '#']) && !path.contains("/:"))
    }

    /// Returns the credentials that at least one operation requires.
    pub fn credentials(&self) -> Vec<&Credential> {
        let mut all: Vec<_> = self.operations.iter().flat_map(|operation| &operation.credentials).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Finds the index of the operation that matches `GET /orders/7` or `GET /orders/{id}`. A fixed segment takes
    /// precedence over a variable.
    pub(crate) fn find(&self, request: &str) -> Option<usize> {
        let Routes { model, positions } = self.routes.get_or_init(|| Routes {
            model: Model::new(self.operations()),
            // If two operations have one name, the first wins.
            positions: self
                .operations
                .iter()
                .enumerate()
                .rev()
                .map(|(at, it)| (it.name.clone(), at))
                .collect(),
        });
        let (method, path) = request.split_once(' ')?;
        let tree = || {
            Value::map([(Part::Method.name(), Value::text(method)), (Part::Path.name(), Value::text(path))])
        };
        let id = model.id_of(request).or_else(|| model.route(&tree(), None))?;
        positions.get(&model.operations()[id].name).copied()
    }

    /// Returns whether an operation has a parameter with this name, or a body field with it at any depth.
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
    pub fn method(&self) -> &str {
        self.name.method()
    }

    /// Returns the path as written under `paths`, without the base path.
    pub fn path(&self) -> &str {
        &self.name.path()[self.base_path.len()..]
    }

    /// Returns the described 2xx responses.
    pub fn successes(&self) -> impl Iterator<Item = &DescribedResponse> {
        self.responses.iter().filter(|response| response.status.starts_with('2'))
    }

    /// Finds the response described for a status: by its exact code, then its class, then the default.
    pub fn response(&self, status: u16) -> Option<&DescribedResponse> {
        let keys = [status.to_string(), format!("{}XX", status / 100), "DEFAULT".into()];
        keys.iter().find_map(|key| self.responses.iter().find(|response| response.status == *key))
    }
}

/// Returns a media type in lower case and without its parameters.
pub(crate) fn essence(media: &str) -> String {
    media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn is_json(media: &str) -> bool {
    let essence = essence(media);
    essence.ends_with("/json") || essence.ends_with("+json")
}
