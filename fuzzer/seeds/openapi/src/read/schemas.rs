//! Reads schemas. Each is read once, however many references it has.

use std::sync::Arc;

use spanfuzz_ir::regex::Regex;
use spanfuzz_ir::{Text, Value};

use super::node::Node;
use super::{Reader, prose};
use crate::schema::{Bound, Discriminator, Kind, Schema, SchemaId, Xml, number};

/// The maximum number of properties, enum members and union arms that are read from one schema.
pub const MAX_LISTED: usize = 1000;
const MAX_EXAMPLES: usize = 8;

impl Reader<'_> {
    /// Returns the schema's ID. The schema is read later, so that cycles and long chains cause no recursion.
    pub(super) fn schema(&mut self, node: Node) -> SchemaId {
        let Value::Map(entries) = &node.value else { return SchemaId::default() };
        *self.ids_by_address.entry(Arc::as_ptr(entries).addr()).or_insert_with(|| {
            let id = self.schemas.add(Schema::default());
            self.unread.push((id, node.clone()));
            id
        })
    }

    pub(super) fn read_schemas(&mut self) {
        while let Some((id, node)) = self.unread.pop() {
            let schema = self.read_schema(&node);
            if schema.discriminator.is_some() {
                self.discriminated.push((id, node.file));
            }
            let slot = self.schemas.get_mut(id);
            *slot = Schema { name: slot.name.take(), ..schema };
        }
    }

    /// Returns a parameter's schema, extended with the hints in the parameter's own `description`.
    pub(super) fn described_schema(&mut self, parameter: &Node, schema: Node) -> SchemaId {
        let id = self.schema(schema);
        let Some(prose) = prose::read(&parameter.string("description")) else { return id };
        self.schemas.add(Schema { all_of: vec![id], prose: Some(Arc::new(prose)), ..Schema::default() })
    }

    fn referred(&mut self, file: usize, reference: &str) -> Option<SchemaId> {
        let found = self.files.resolve(file, reference);
        let id = found.map(|node| self.schema(node)).map_err(|why| self.skip("a schema", why)).ok()?;
        if id != SchemaId::default() {
            let name =
                reference.rsplit('/').next().and_then(|last| last.strip_suffix(".yaml").or(Some(last)));
            self.schemas.get_mut(id).name = name.map(Text::from);
        }
        Some(id)
    }

    fn list(&mut self, node: Node) -> Vec<SchemaId> {
        node.items().take(MAX_LISTED).map(|item| self.schema(item)).collect()
    }

    fn read_schema(&mut self, node: &Node) -> Schema {
        let (types, properties, items) = (node.get("type"), node.get("properties"), node.get("items"));
        let kinds: Vec<Kind> = types.items().filter_map(|name| kind(&name)).collect();
        let size = |keys: [&str; 3]| keys.iter().find_map(|key| Some(number(&node.get(key).value)? as usize));

        let mut all_of = self.list(node.get("allOf"));
        let reference = node.text("$ref").or(node.text("$dynamicRef"));
        all_of.extend(reference.and_then(|reference| self.referred(node.file, &reference.to_string())));
        let unions = ["oneOf", "anyOf"].map(|key| self.list(node.get(key)));

        // JSON Schema draft 3, and many hand-written files, put `required: true` in the property itself.
        let flagged = properties.entries().filter(|(_, it)| it.is("required")).map(|(name, _)| name.clone());
        let listed = node.get("required");
        let listed = if matches!(listed.value, Value::List(_)) { listed } else { Node::default() };
        let properties = properties.entries().take(MAX_LISTED);
        let is_tuple = matches!(items.value, Value::List(_));
        let patterned = node.get("patternProperties").entries().next().is_some();
        let others = node.find("additionalProperties").filter(|others| others.is_map() && !patterned);
        let members: Vec<Value> = node.get("enum").items().map(|member| member.value).collect();
        let examples = node.get("examples");
        let examples = if examples.is_map() { Node::default() } else { examples };
        let examples =
            ["example", "x-example"].into_iter().filter_map(|key| node.find(key)).chain(examples.items());
        Schema {
            nullable: node.is("nullable") || node.is("x-nullable") || kinds.contains(&Kind::Null),
            kinds,
            format: format(node),
            media_type: node.text("contentMediaType"),
            prose: prose::read(&node.string("description")).map(Arc::new),
            members: Arc::new(node.find("const").map_or(members, |only| vec![only.value])),
            examples: examples.take(MAX_EXAMPLES).chain(node.find("default")).map(|it| it.value).collect(),
            pattern: node.text("pattern").map(|source| Arc::new(Regex::new(source.to_string()))),
            minimum: bound(node, "minimum", "exclusiveMinimum"),
            maximum: bound(node, "maximum", "exclusiveMaximum"),
            multiple_of: number(&node.get("multipleOf").value).filter(|step| *step > 0.0),
            shortest: size(["minLength", "minItems", "minProperties"]),
            longest: size(["maxLength", "maxItems", "maxProperties"]),
            first_items: self.list(if is_tuple { items.clone() } else { node.get("prefixItems") }),
            items: if is_tuple { Vec::new() } else { self.list(items) },
            properties: properties.map(|(name, it)| (name.clone(), vec![self.schema(it)])).collect(),
            required: listed.items().filter_map(|it| it.as_text()).chain(flagged).take(MAX_LISTED).collect(),
            other_properties: others.map(|others| self.schema(others)),
            closed: node.flag("additionalProperties") == Some(false) && !patterned,
            read_only: node.is("readOnly"),
            write_only: node.is("writeOnly"),
            all_of,
            unions: unions.into_iter().filter(|arms| !arms.is_empty()).map(Arc::from).collect(),
            discriminator: node.find("discriminator").and_then(|it| self.discriminator(&it)).map(Arc::new),
            xml: node.find("xml").map(|xml| {
                Arc::new(Xml {
                    name: xml.text("name"),
                    namespace: xml.text("namespace"),
                    prefix: xml.text("prefix").filter(|prefix| !prefix.is_empty()),
                    attribute: xml.is("attribute"),
                    wrapped: xml.is("wrapped"),
                })
            }),
            ..Schema::default()
        }
    }

    fn discriminator(&mut self, node: &Node) -> Option<Discriminator> {
        let (property, listed) = (node.as_text().or(node.text("propertyName"))?, node.get("mapping"));
        let mapping = listed.entries().take(MAX_LISTED).filter_map(|(tag, target)| {
            let target = target.as_text()?.to_string();
            let is_reference = target.contains(['/', '#'])
                || [".json", ".yaml", ".yml"].iter().any(|it| target.ends_with(it));
            let target = if is_reference { target } else { format!("#/components/schemas/{target}") };
            Some((tag.clone(), self.referred(node.file, &target)?))
        });
        Some(Discriminator { property, mapping: mapping.collect() })
    }
}

/// Returns the `format`, translating the keywords of other versions into their OpenAPI 3.0 equivalents.
fn format(node: &Node) -> Option<Text> {
    let encoding = node.string("contentEncoding").to_ascii_lowercase();
    if encoding == "base64" || encoding == "base64url" {
        return Some(encoding.into());
    }
    let is_file = node.string("type") == "file" || node.find("contentMediaType").is_some();
    node.text("format").or(if is_file { Some("binary".into()) } else { None })
}

/// Parses a type name, also accepting common names from programming languages.
fn kind(name: &Node) -> Option<Kind> {
    let name = name.as_text().unwrap_or("null".into()).to_string().to_ascii_lowercase();
    let name = match &*name {
        "int" | "int32" | "int64" | "long" => "integer",
        "float" | "double" => "number",
        "bool" => "boolean",
        other => other,
    };
    Kind::ALL.into_iter().find(|kind| kind.name() == name)
}

/// `exclusiveMinimum` is a flag up to 3.0, and a number from 3.1.
fn bound(node: &Node, inclusive: &str, exclusive: &str) -> Option<Bound> {
    let bound = |key, exclusive| number(&node.get(key).value).map(|value| Bound { value, exclusive });
    bound(exclusive, true).or(bound(inclusive, node.is(exclusive)))
}
