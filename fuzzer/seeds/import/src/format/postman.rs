//! Reads Postman collections, versions 2.0 and 2.1.

use spanfuzz_ir::{MASK, Value};

use super::body::{self, Field};
use super::template::Template;
use super::{Format, Sink, has_key, opens};
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::json::{self, Json};
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

fn recognises(head: &str) -> bool {
    let is_declared =
        opens(head, "info") && (has_key(head, "_postman_id") || head.contains("/collection/v2"));
    let is_log_line =
        || head.lines().next().is_some_and(|line| has_key(line, "status") && !has_key(line, "name"));
    head.starts_with('{')
        && (is_declared || (opens(head, "item") && has_key(head, "request") && !is_log_line()))
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    let document = json::parse(source.text()?.as_bytes(), 1)?;
    let mut template = Template::new(sink.environment);
    // Postman's API wraps a collection in one more object.
    visit(&mut vec![document.field("collection").unwrap_or(&document)], &mut template);
    template.finish(sink)
}

/// Reads the last item of `ancestry`, which lists the collection, the enclosing folders and the item itself.
fn visit(ancestry: &mut Vec<&Value>, template: &mut Template) {
    let Some(&item) = ancestry.last() else { return };
    let mut shadowed = Vec::new();
    for variable in enabled(item.get("variable")).chain(enabled(item.get("variables"))) {
        let name = variable.field("key").unwrap_or(variable.get("id")).string().into_owned();
        shadowed.push((name.clone(), template.defaults.insert(name, variable.get("value").string().into())));
    }
    if item.get("request").is_null()
        && let Some(children) = item.field("item")
    {
        for child in one_or_many(children) {
            ancestry.push(child);
            visit(ancestry, template);
            ancestry.pop();
        }
    } else if ancestry.len() > 1 {
        let names: Vec<String> =
            ancestry[1..].iter().map(|item| format!("{:.60}", item.get("name").string())).collect();
        read_scripts(ancestry, "prerequest", template);
        let exchange = exchange(item.get("request"), ancestry, template);
        template.add(format!("request \"{}\"", names.join(" / ")), exchange);
        read_scripts(ancestry, "test", template);
    }
    for (name, before) in shadowed.into_iter().rev() {
        match before {
            Some(value) => template.defaults.insert(name, value),
            None => template.defaults.remove(&name),
        };
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    if matches!(value, Value::List(_) | Value::Null) { value.items() } else { std::slice::from_ref(value) }
}

fn enabled(list: &Value) -> impl Iterator<Item = &Value> {
    list.items().iter().filter(|entry| !entry.is_null() && !entry.get("disabled").is_true())
}

/// Joins the lines of a script, the labels of a host or the segments of a path. `parts` may also be a single string.
fn joined(parts: &Value, separator: &str) -> String {
    let parts = one_or_many(parts).iter().map(|part| part.field("value").unwrap_or(part).string());
    parts.collect::<Vec<_>>().join(separator)
}

fn read_scripts(ancestry: &[&Value], phase: &str, template: &mut Template) {
    for event in ancestry.iter().flat_map(|item| enabled(item.get("event"))) {
        if event.get("listen").string() == phase {
            let script = event.get("script");
            template.read_script(&joined(script.field("exec").unwrap_or(script), "\n"));
        }
    }
}

fn exchange(request: &Value, ancestry: &[&Value], template: &mut Template) -> Result<Exchange, String> {
    let url = if matches!(request, Value::Text(_)) { request } else { request.get("url") };
    let method = template.expand(&request.get("method").string());
    let mut exchange = exchange_for_url(if method.is_empty() { "GET" } else { &method }, url, template)?;

    let headers = request.get("header");
    if let Value::Text(_) = headers {
        for (name, value) in headers.string().lines().filter_map(|line| line.split_once(':')) {
            if !name.trim_start().starts_with("//") {
                exchange.add_header(&template.expand(name), template.expand(value));
            }
        }
    }
    for Field { name, value, .. } in fields(headers, template) {
        exchange.add_header(&name, value);
    }
    let holders = [request].into_iter().chain(ancestry.iter().rev().copied());
    let mut auths = holders.map(|holder| holder.get("auth"));
    if let Some(auth) = auths.find(|auth| !matches!(&*auth.get("type").string(), "" | "inherit")) {
        authorize(auth, &mut exchange, template);
    }
    if !request.get("body").get("disabled").is_true() {
        set_body(request.get("body"), &mut exchange, template);
    }
    Ok(exchange)
}

/// Creates an exchange from the parts of a URL, which are what Postman sends. `raw` is only shown in its editor, so
/// it is used only for missing parts.
fn exchange_for_url(method: &str, url: &Value, template: &mut Template) -> Result<Exchange, String> {
    let raw = if matches!(url, Value::Text(_)) { url.string() } else { url.get("raw").string() };
    let (raw_address, raw_query) =
        raw.split('#').next().and_then(|raw| raw.split_once('?')).unwrap_or((&raw, ""));
    let (host, path) = (joined(url.get("host"), "."), joined(url.get("path"), "/"));
    let address = match (host.as_str(), path.as_str()) {
        (_, "") if !raw_address.is_empty() => raw_address.into(),
        (_, "") => host,
        _ => format!("{host}/{}", path.strip_prefix('/').unwrap_or(&path)),
    };
    let address: Vec<String> = address.split('/').map(|segment| with_path_variable(segment, url)).collect();
    let mut exchange = Exchange::new(method, &template.expand_url(&address.join("/")))?;

    let mut pair = |pair: &Value| {
        let mut part = |key| template.expand(&pair.get(key).string()).replace('&', "%26");
        if pair.get("value").is_null() { part("key") } else { format!("{}={}", part("key"), part("value")) }
    };
    let query = match url.get("query").items() {
        [] => template.expand(raw_query),
        _ => enabled(url.get("query"))
            .map(&mut pair)
            .filter(|pair| pair.len() > 1 || !"=".contains(pair))
            .collect::<Vec<_>>()
            .join("&"),
    };
    exchange.add_query(query.as_bytes());
    Ok(exchange)
}

/// Substitutes a path variable such as `:id` or `:id.json`. A variable without a value, or with a type such as
/// `<long>` as its value, becomes 1.
fn with_path_variable(segment: &str, url: &Value) -> String {
    let Some(variable) = segment.strip_prefix(':').filter(|name| !name.is_empty()) else {
        return segment.into();
    };
    let (name, ending) = variable.split_at(variable.find('.').unwrap_or(variable.len()));
    let mut variables = url.get("variable").items().iter();
    let found = variables.find(|variable| ["key", "id"].iter().any(|key| variable.get(key).string() == name));
    let value = found.map(|variable| variable.get("value").string());
    value.filter(|value| !value.is_empty() && !value.starts_with('<')).unwrap_or("1".into()).into_owned()
        + ending
}

fn fields(list: &Value, template: &mut Template) -> Vec<Field> {
    let field = |entry: &Value| {
        let name = template.expand(&entry.get("key").string());
        let field = if entry.get("type").string() == "file" {
            Field::file(name, &joined(entry.get("src"), "/"))
        } else {
            Field::text(name, template.expand(&entry.get("value").string()))
        };
        Field { content_type: entry.non_empty("contentType"), ..field }
    };
    enabled(list).map(field).filter(|field| !field.name.is_empty()).collect()
}

fn authorize(auth: &Value, exchange: &mut Exchange, template: &mut Template) {
    let kind = auth.get("type").string();
    // Version 2.0 stores the settings as an object, and 2.1 as a list.
    let mut setting = |key: &str| {
        let settings = auth.get(&kind);
        let listed = settings.items().iter().find(|entry| entry.get("key").string() == key);
        template.expand(&listed.map_or(settings.get(key), |entry| entry.get("value")).string())
    };
    match &*kind {
        "noauth" => {}
        "bearer" | "oauth2" => {
            let token = setting("token") + &setting("accessToken");
            let token = if token.is_empty() { MASK } else { &token };
            if setting("addTokenTo") == "queryParams" {
                exchange.add_query(format!("access_token={token}").as_bytes());
            } else {
                exchange.add_header("Authorization", format!("Bearer {token}"));
            }
        }
        "apikey" if setting("in") == "query" => {
            exchange.add_query(format!("{}={MASK}", setting("key")).as_bytes())
        }
        "apikey" => exchange.default_header(&setting("key"), MASK),
        "basic" => exchange.authorize("Basic"),
        "digest" => exchange.authorize("Digest"),
        "oauth1" => exchange.authorize("OAuth"),
        "jwt" => exchange.authorize("Bearer"),
        _ => exchange.default_header("Authorization", MASK),
    }
}

fn set_body(given: &Value, exchange: &mut Exchange, template: &mut Template) {
    let mut text = |value: &Value| template.expand(&value.string());
    let (body, content_type) = match &*given.get("mode").string() {
        "urlencoded" if matches!(given.get("urlencoded"), Value::Text(_)) => {
            (text(given.get("urlencoded")).into(), body::FORM)
        }
        "urlencoded" => (body::form(&fields(given.get("urlencoded"), template)), body::FORM),
        "formdata" => {
            let fields = fields(given.get("formdata"), template);
            if !fields.is_empty() {
                body::set_multipart(exchange, &fields);
            }
            return;
        }
        "graphql" => {
            let graphql = given.get("graphql");
            (body::graphql(&text(graphql.get("query")), &text(graphql.get("variables"))), "application/json")
        }
        "file" | "binary" => {
            let content = given.get("file").field("content").map(&mut text);
            let placeholder = || body::file_content(&given.get("file").get("src").string());
            (content.map_or_else(placeholder, String::into_bytes), "application/octet-stream")
        }
        _ => {
            let raw = text(given.get("raw")).into_bytes();
            match &*given.get("options").get("raw").get("language").string() {
                // Postman allows comments in JSON and strips them before sending.
                "json" if json::decode(&raw).is_some() => (json::repair(&raw), "application/json"),
                "json" => (raw, "application/json"),
                "xml" => (raw, "application/xml"),
                "html" => (raw, "text/html"),
                "javascript" => (raw, "application/javascript"),
                _ => (raw, "text/plain"),
            }
        }
    };
    if !body.is_empty() {
        exchange.default_header("Content-Type", content_type);
        exchange.set_body(body);
    }
}
