//! Reads an operation's inputs: its parameters, bodies and credentials.

use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::{Text, Value};

use super::Reader;
use super::node::Node;
use crate::description::{Body, Credential, Parameter, Place, Style, essence, is_json};
use crate::schema::{Kind, Schema};

const MAX_PARAMETERS: usize = 256;
const MAX_BODIES: usize = 8;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

impl Reader<'_> {
    /// Returns the parameters of an operation, followed by those of its path item that it does not override.
    pub(super) fn declared(&mut self, name: &str, operation: &Node, path: &Node) -> Vec<Node> {
        let (own, shared) = (operation.get("parameters"), path.get("parameters"));
        let (mut declared, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (index, node) in own.items().chain(shared.items()).enumerate() {
            if index == MAX_PARAMETERS {
                self.skip(name, format!("its parameters beyond the limit of {MAX_PARAMETERS}"));
                break;
            }
            if let Some(node) = self.follow(&format!("a parameter of {name}"), node)
                && seen.insert((node.string("name"), node.string("in")))
            {
                declared.push(node);
            }
        }
        declared
    }

    /// Reads a parameter. Returns `None` if it is part of the body or is invalid.
    pub(super) fn parameter(&mut self, operation: &str, node: &Node) -> Option<Parameter> {
        let place = match &*node.string("in").to_ascii_lowercase() {
            "body" | "formdata" => return None,
            "path" => Some(Place::Path),
            "query" => Some(Place::Query),
            "header" => Some(Place::Header),
            "cookie" => Some(Place::Cookie),
            _ => None,
        };
        let Some((name, place)) = node.text("name").zip(place) else {
            let why = "it needs a `name`, and an `in` of path, query, header or cookie";
            self.skip(&format!("the parameter `{}` of {operation}", node.string("name")), why.into());
            return None;
        };
        let content = node.get("content");
        let (holder, style) = match content.entries().next() {
            Some((media, holder)) if is_json(&media.to_string()) => (holder, Style::Json),
            Some((_, holder)) => (holder, Style::Joined(b',')),
            None => (node.clone(), self.style(node, place)),
        };
        Some(Parameter {
            name,
            place,
            required: place == Place::Path || node.is("required"),
            example: self.example(node).or_else(|| self.example(&holder)),
            schema: match holder.find("schema") {
                Some(schema) => self.described_schema(node, schema),
                // In Swagger 2.0, a parameter is its own schema.
                None => self.schema(holder),
            },
            style,
        })
    }

    fn style(&self, node: &Node, place: Place) -> Style {
        let named = node.text("style").or(node.text("collectionFormat")).unwrap_or_default().to_string();
        let is_form = !self.is_swagger && matches!(place, Place::Query | Place::Cookie | Place::Body);
        let explode = node.flag("explode").unwrap_or(named == "form" || (named.is_empty() && is_form));
        match &*named {
            "label" => Style::Label { explode },
            "matrix" => Style::Matrix { explode },
            "deepObject" => Style::Deep,
            _ if explode || named == "multi" => Style::Exploded,
            "spaceDelimited" | "ssv" => Style::Joined(b' '),
            "pipeDelimited" | "pipes" => Style::Joined(b'|'),
            "tsv" => Style::Joined(b'\t'),
            _ => Style::Joined(b','),
        }
    }

    fn example(&mut self, node: &Node) -> Option<Value> {
        let named = || self.files.follow(node.get("examples").entries().next()?.1).ok()?.find("value");
        node.find("example").or(node.find("x-example")).or_else(named).map(|example| example.value)
    }

    pub(super) fn bodies(&mut self, name: &str, operation: &Node, declared: &[Node]) -> Vec<Body> {
        let mut bodies = self.swagger_bodies(operation, declared);
        let body = self.follow(&format!("the body of {name}"), operation.get("requestBody"));
        for (media, holder) in body.unwrap_or_default().get("content").entries().take(MAX_BODIES) {
            let encoding = holder.get("encoding");
            let styled =
                encoding.entries().filter(|(_, it)| it.find("style").or(it.find("explode")).is_some());
            let typed = encoding.entries().filter(|(_, it)| it.find("contentType").is_some());
            bodies.push(Body {
                media: concrete(&media.to_string()),
                schema: self.schema(holder.get("schema")),
                example: self.example(&holder),
                styles: styled.map(|(name, it)| (name.clone(), self.style(&it, Place::Body))).collect(),
                part_types: typed
                    .map(|(name, it)| (name.clone(), part_type(&it.string("contentType"))))
                    .collect(),
            });
        }
        bodies.sort_by_key(|body| {
            let media = essence(&body.media);
            let has_no_sample = SampleFile::for_media_type(&media).is_none();
            [media != "application/json", !is_json(&media), media != FORM, media != MULTIPART, has_no_sample]
        });
        bodies
    }

    fn swagger_bodies(&mut self, operation: &Node, declared: &[Node]) -> Vec<Body> {
        let placed = |place| declared.iter().filter(move |it| it.string("in").eq_ignore_ascii_case(place));
        let mut media: Vec<String> =
            self.media(operation, "consumes").iter().map(|it| concrete(it)).collect();
        let fields: Vec<(Text, &Node)> =
            placed("formData").filter_map(|it| Some((it.text("name")?, it))).collect();
        let (schema, example) = if let Some(body) = placed("body").next() {
            (self.schema(body.find("schema").unwrap_or(body.clone())), self.example(body))
        } else if fields.is_empty() {
            return Vec::new();
        } else {
            let has_file = fields.iter().any(|(_, field)| field.string("type") == "file");
            media.retain(|media| essence(media) == MULTIPART || (essence(media) == FORM && !has_file));
            if media.is_empty() {
                media.push(if has_file { MULTIPART } else { FORM }.into());
            }
            let required = fields.iter().filter(|(_, field)| field.is("required"));
            let form = Schema {
                kinds: vec![Kind::Object],
                required: required.map(|(name, _)| name.clone()).collect(),
                properties: fields.iter().map(|it| (it.0.clone(), vec![self.schema(it.1.clone())])).collect(),
                ..Schema::default()
            };
            (self.schemas.add(form), None)
        };
        let styles =
            fields.iter().map(|(name, field)| (name.clone(), self.style(field, Place::Body))).collect();
        let body = Body { media: String::new(), schema, example, styles, part_types: Vec::new() };
        media.into_iter().map(|media| Body { media, ..body.clone() }).collect()
    }

    /// Returns the media types that a Swagger 2.0 operation `consumes` or `produces`.
    pub(super) fn media(&self, operation: &Node, key: &str) -> Vec<String> {
        let listed = operation.find(key).unwrap_or_else(|| self.root.get(key));
        let media: Vec<_> =
            listed.items().take(MAX_BODIES).filter_map(|media| Some(media.as_text()?.to_string())).collect();
        if media.is_empty() { vec!["*/*".into()] } else { media }
    }

    /// Returns the credentials of the first non-empty security requirement.
    pub(super) fn credentials(&mut self, operation: &Node) -> Vec<Credential> {
        let requirements = operation.find("security").unwrap_or_else(|| self.root.get("security"));
        let requirement = requirements.items().find(|it| it.entries().next().is_some()).unwrap_or_default();
        let components = self.follow("components", self.root.get("components")).unwrap_or_default();
        let schemes =
            components.find("securitySchemes").unwrap_or_else(|| self.root.get("securityDefinitions"));
        let schemes = self.follow("the security schemes", schemes).unwrap_or_default();
        let credential = |(name, _): (&Text, Node)| {
            let place = format!("the security scheme `{name}`");
            let scheme = self.follow(&place, schemes.get(&name.to_string()))?;
            credential(&scheme).map_err(|why| self.skip(&place, why.into())).ok()
        };
        requirement.entries().take(MAX_BODIES).filter_map(credential).collect()
    }
}

fn credential(scheme: &Node) -> Result<Credential, &'static str> {
    let lower = |key| scheme.string(key).to_ascii_lowercase();
    let authorization = |prefix: &str| {
        Ok(Credential { place: Place::Header, name: "Authorization".into(), prefix: prefix.into() })
    };
    let key = |place| Ok(Credential { place, name: scheme.string("name"), prefix: String::new() });
    match (&*lower("type"), &*lower("scheme"), &*lower("in")) {
        ("basic", ..) | ("http", "basic", _) => authorization("Basic "),
        ("oauth2" | "openidconnect", ..) | ("http", "bearer", _) => authorization("Bearer "),
        ("http", ..) => authorization(""),
        ("apikey", ..) if scheme.text("name").is_none() => Err("it has no `name`"),
        ("apikey", _, "query") => key(Place::Query),
        ("apikey", _, "cookie") => key(Place::Cookie),
        ("apikey", ..) => key(Place::Header),
        ("mutualtls", ..) => Err("a client certificate belongs in [tls] of spanfuzz.toml"),
        _ => Err("it is not defined, or its type is unknown"),
    }
}

/// Chooses one of a part's media types, preferring one that we have a sample file for.
fn part_type(listed: &str) -> String {
    match listed.split(',').map(str::trim).find(|media| SampleFile::for_media_type(media).is_some()) {
        Some(media) => concrete(media),
        None if listed.contains('*') && !listed.starts_with("text/") => "application/octet-stream".into(),
        None => concrete(listed),
    }
}

/// Chooses one concrete media type from a list or a wildcard range.
fn concrete(media: &str) -> String {
    match media.split(',').next().unwrap_or_default().trim() {
        "" | "*/*" | "application/*" | "application/*+json" => "application/json".into(),
        "text/*" => "text/plain".into(),
        "image/*" => "image/png".into(),
        "multipart/*" => MULTIPART.into(),
        range if range.contains('*') => "application/octet-stream".into(),
        media => media.into(),
    }
}
