//! Parses a JSON or YAML document into a [`Description`]. Unusable parts are skipped, and listed with the reason.

mod inputs;
mod node;
mod patches;
pub mod prose;
mod references;
mod responses;
mod schemas;
mod subtypes;

use std::collections::{HashMap, HashSet};

use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::yaml::Error;
use spanfuzz_ir::{Operation, Text, Value};

use self::node::Node;
use self::references::{Files, Open, keys_of};
use crate::description::{
    DescribedOperation, Description, Parameter, Piece, Place, SkippedItem, Style, variables,
};
use crate::schema::{SchemaId, Schemas};

const METHODS: [&str; 9] = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];

const MAX_OPERATIONS: usize = 10_000;
const MAX_PATH: usize = 2048;

/// The callbacks that the importer provides to the reader.
pub struct ReadContext<'a> {
    /// Loads the file that a `$ref` names, given its path relative to the description's folder.
    pub open: Open<'a>,
    /// Returns whether a parameter or field with this name is a credential.
    pub is_credential: fn(Place, &[u8]) -> bool,
}

pub fn read(document: Value, context: ReadContext) -> Result<Description, Error> {
    let root = Node { value: document.clone(), file: 0 };
    let reject = |why: String| Err(Error { line: None, why });
    if root.find("swaggerVersion").is_some() || root.string("swagger").starts_with('1') {
        return reject("it is Swagger 1, and spanfuzz reads versions 2 and 3".into());
    }
    let mut reader = Reader {
        is_swagger: root.find("swagger").is_some(),
        root,
        files: Files::new(document, context.open),
        schemas: Schemas::default(),
        ids_by_address: HashMap::new(),
        unread: Vec::new(),
        discriminated: Vec::new(),
        skipped: Vec::new(),
        listed: HashSet::new(),
    };
    let mut operations = reader.operations();
    reader.read_schemas();
    reader.link_subtypes();
    let Reader { mut schemas, skipped, .. } = reader;
    patches::complete(&mut operations, &mut schemas);
    if operations.is_empty() {
        return reject(match skipped.first() {
            Some(SkippedItem { place, why }) => format!("it describes no usable operation ({place}: {why})"),
            None => "it describes no operation under `paths`".into(),
        });
    }
    let is_credential = context.is_credential;
    Ok(Description { operations, schemas, is_credential, skipped, routes: Default::default() })
}

struct Reader<'a> {
    root: Node,
    is_swagger: bool,
    files: Files<'a>,
    schemas: Schemas,
    /// The schemas that already have an ID, by the memory address of their node.
    ids_by_address: HashMap<usize, SchemaId>,
    unread: Vec<(SchemaId, Node)>,
    /// The schemas that have a discriminator, each with its file.
    discriminated: Vec<(SchemaId, usize)>,
    skipped: Vec<SkippedItem>,
    listed: HashSet<SkippedItem>,
}

impl Reader<'_> {
    fn skip(&mut self, place: &str, why: String) {
        let item = SkippedItem { place: place.into(), why };
        if self.listed.insert(item.clone()) {
            self.skipped.push(item);
        }
    }

    fn follow(&mut self, place: &str, node: Node) -> Option<Node> {
        self.files.follow(node).map_err(|why| self.skip(place, why)).ok()
    }

    fn operations(&mut self) -> Vec<DescribedOperation> {
        let paths = self.follow("paths", self.root.get("paths")).unwrap_or_default();
        let (mut operations, mut nodes, mut by_name) = (Vec::new(), Vec::new(), HashMap::new());
        'paths: for (path, item) in paths.entries().filter(|(path, _)| !path.starts_with(b"x-")) {
            let path = path.to_string();
            let Some(referred) = self.follow(&path, item.clone()) else { continue };
            if !referred.is_map() {
                self.skip(&path, "it is not a map of operations".into());
            }
            // Operations may also be declared next to a `$ref`.
            let beside = if item.find("$ref").is_some() { item.clone() } else { Node::default() };
            for (method, node) in referred.entries().chain(beside.entries()) {
                let method = method.to_string().to_ascii_lowercase();
                if !METHODS.contains(&&*method) {
                    continue;
                }
                if operations.len() == MAX_OPERATIONS {
                    let why =
                        format!("this and all later paths exceed the limit of {MAX_OPERATIONS} operations");
                    self.skip(&path, why);
                    break 'paths;
                }
                let place = format!("{} {path}", method.to_ascii_uppercase());
                let Some(node) = self.follow(&place, node) else { continue };
                match self.operation(&method, &path, &node, &referred) {
                    Ok(_) if by_name.contains_key(&place) => {
                        self.skip(&place, "it is described twice".into())
                    }
                    Ok(operation) => {
                        by_name.insert(place, operations.len());
                        if let Some(id) = node.text("operationId") {
                            by_name.insert(id.to_string(), operations.len());
                        }
                        operations.push(operation);
                        nodes.push(node);
                    }
                    Err(why) => self.skip(&place, why),
                }
            }
        }
        for (operation, node) in operations.iter_mut().zip(nodes) {
            self.read_responses(operation, &node, &by_name);
        }
        operations
    }

    fn operation(
        &mut self,
        method: &str,
        path: &str,
        node: &Node,
        item: &Node,
    ) -> Result<DescribedOperation, String> {
        if !node.is_map() && node.value != Value::Null {
            return Err("it is not a map".into());
        }
        let (base, method) = (self.base_path(node, item), method.to_ascii_uppercase());
        let whole = format!("{}/{}", base.trim_end_matches('/'), path.strip_prefix('/').unwrap_or(path));
        if whole.len() > MAX_PATH || whole.contains(char::is_control) {
            return Err(format!("its path has a control character, or is longer than {MAX_PATH} bytes"));
        }
        let name = Operation::new(&method, &whole);
        let target = whole[1..].split('#').next().unwrap_or_default();
        let (route, query) = match target.split_once("{?") {
            Some((route, _)) => (route, ""),
            None => target.split_once('?').unwrap_or((target, "")),
        };
        let declared = self.declared(&name, node, item);
        let mut parameters: Vec<Parameter> =
            declared.iter().filter_map(|it| self.parameter(&name, it)).collect();
        let segments: Vec<Vec<Piece>> =
            route.split('/').map(|segment| pieces(segment, &parameters)).collect();
        let named: Vec<&Text> = segments.iter().flat_map(|pieces| variables(pieces)).collect();
        parameters.retain(|it| it.place != Place::Path || named.contains(&&it.name));
        for name in named {
            if !parameters.iter().any(|it| it.place == Place::Path && it.name == *name) {
                parameters.push(Parameter::undescribed(name.clone(), Place::Path, Style::Joined(b',')));
            }
        }
        Ok(DescribedOperation {
            bodies: self.bodies(&name, node, &declared),
            credentials: self.credentials(node),
            fixed_query: query.split('&').filter(|pair| !pair.contains('{')).collect::<Vec<_>>().join("&"),
            name,
            segments,
            parameters,
            responses: Vec::new(),
            links: Vec::new(),
            base_path: base,
            file: file_kind(path, node),
        })
    }

    /// Returns the path of the most specific server URL. The host is dropped here, so that nothing can contact it.
    fn base_path(&self, operation: &Node, item: &Node) -> String {
        let server = [operation, item, &self.root].iter().find_map(|node| node.get("servers").items().next());
        let mut url =
            server.as_ref().map_or_else(|| self.root.string("basePath"), |server| server.string("url"));
        for (name, variable) in server.unwrap_or_default().get("variables").entries() {
            let value = variable.text("default").or_else(|| variable.get("enum").items().next()?.as_text());
            if let Some(value) = value.filter(|value| url.len().max(value.len()) <= MAX_PATH) {
                url = url.replace(&format!("{{{name}}}"), &value.to_string());
            }
        }
        let url = url.split(['?', '#']).next().unwrap_or_default().trim();
        let hosted = url.strip_prefix("//").or(url.split_once("://").map(|(_, rest)| rest));
        let mut segments = hosted.unwrap_or(url).split('/').peekable();
        segments
            .next_if(|first| hosted.is_some() || first.contains(['.', ':', '{']) || *first == "localhost");
        segments.filter(|segment| !matches!(*segment, "" | "." | "..")).flat_map(|it| ["/", it]).collect()
    }
}

/// Guesses the type of file that an operation uploads, searching the most relevant texts first.
fn file_kind(path: &str, operation: &Node) -> Option<&'static SampleFile> {
    let last_fixed = path.rsplit('/').find(|segment| !segment.is_empty() && !segment.contains('{'));
    // A suffix such as `.json` is the format of the response.
    let last_fixed = last_fixed.and_then(|segment| segment.split('.').next()).unwrap_or_default();
    let texts = [
        operation.get("requestBody").string("description"),
        operation.string("summary"),
        last_fixed.into(),
        operation.string("operationId"),
        operation.string("description"),
    ];
    texts.iter().find_map(|text| prose::file_kind(text))
}

fn pieces(mut segment: &str, parameters: &[Parameter]) -> Vec<Piece> {
    // Descriptions generated from routers may write a variable as `:id`.
    if let Some(name) = segment.strip_prefix(':')
        && parameters.iter().any(|it| it.place == Place::Path && it.name == *name)
    {
        return vec![Piece::Variable(name.into())];
    }
    let mut pieces = Vec::new();
    while let Some((before, rest)) = segment.split_once('{')
        && let Some((name, after)) = rest.split_once('}')
    {
        if !before.is_empty() {
            pieces.push(Piece::fixed(before));
        }
        let name = name.split([':', '=']).next().unwrap_or_default().trim_matches(['+', '*']);
        pieces.push(Piece::Variable(name.into()));
        segment = after;
    }
    if !segment.is_empty() {
        pieces.push(Piece::fixed(segment));
    }
    pieces
}
