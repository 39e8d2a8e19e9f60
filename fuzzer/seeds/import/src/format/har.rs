//! Reads HAR files (HTTP archives) from browsers and proxies, one entry at a time.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use spanfuzz_ir::{Text, Value};

use super::body::{self, Field};
use super::{Format, Sink, has_key};
use crate::clock;
use crate::error::Problem;
use crate::exchange::{Exchange, Url};
use crate::json::{self, Json};
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

fn recognises(head: &str) -> bool {
    let opens = |key| super::opens(head, key);
    head.starts_with('{')
        && ((opens("log") && (has_key(head, "creator") || has_key(head, "pages")))
            || (opens("entries") && (opens("log") || opens("request"))))
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    let mut count = 0;
    while json::enter_list(source, "entries")? {
        let closed = json::each_item(source, |line, entry| {
            count += 1;
            let parsed = |entry| json::parse(entry, line).map_err(|problem| problem.cause);
            let exchange = entry.and_then(parsed).and_then(|entry| exchange(&entry));
            sink.take(format_args!("entry {count} (line {line})"), exchange);
        })?;
        if !closed {
            sink.warn("the file is truncated");
        }
    }
    Ok(())
}

fn exchange(entry: &Value) -> Result<Exchange, String> {
    let (request, response) = (entry.get("request"), entry.get("response"));
    let url = request.get("url").string();
    let mut exchange = Exchange::new(&request.get("method").string(), &url)?;
    exchange.host = Some(Url::split(&url)?.host.into());
    exchange.time = clock::parse(&entry.get("startedDateTime").string());
    // `queryString` repeats the URL's query, except in hand-written archives.
    if !url.contains('?') {
        exchange.add_query(&body::form(&fields(request.get("queryString"))));
    }
    for (name, value) in pairs(request.get("headers")) {
        exchange.add_header(&name.to_string(), &*value);
    }
    let cookies: Vec<String> =
        pairs(request.get("cookies")).map(|(name, value)| format!("{name}={value}")).collect();
    exchange.default_header("Cookie", cookies.join("; "));
    post_data(request.get("postData"), &mut exchange);

    exchange.set_status(response.get("status"));
    let headers = &mut exchange.response.headers;
    for (name, value) in pairs(response.get("headers")) {
        // Firefox joins repeated headers with line breaks.
        headers.extend(value.split(|&byte| byte == b'\n').map(|line| (name.clone(), line.into())));
    }
    let content = response.get("content");
    let cookies = pairs(response.get("cookies")).map(|(name, value)| format!("{name}={value}").into());
    for (name, values) in [
        ("Set-Cookie", cookies.collect()),
        ("Location", vec![response.get("redirectURL").to_text()]),
        ("Content-Type", vec![content.get("mimeType").to_text()]),
    ] {
        if exchange.response.header(name).is_none() {
            let values = values.into_iter().filter(|value| !value.is_empty());
            exchange.response.headers.extend(values.map(|value| (name.into(), value)));
        }
    }
    exchange.response.body = text(content);
    Ok(exchange)
}

fn post_data(data: &Value, exchange: &mut Exchange) {
    let (text, mut fields) = (text(data), fields(data.get("params")));
    if text.is_empty() && fields.is_empty() {
        return;
    }
    exchange.default_header("Content-Type", data.get("mimeType").bytes());
    let declared = exchange.request.header("content-type").map(|declared| declared.to_ascii_lowercase());
    if !text.is_empty() {
        exchange.set_body(&*text);
    } else if declared.is_some_and(|declared| declared.starts_with(b"multipart/")) {
        body::set_multipart(exchange, &fields);
    } else {
        // Chrome lists the fields percent-encoded, and other tools do not. Decode them, because encoding twice is the
        // worse mistake.
        for field in &mut fields {
            field.name = percent_decode_str(&field.name).decode_utf8_lossy().into();
            field.value = percent_encoding::percent_decode(&field.value).collect();
        }
        exchange.default_header("Content-Type", body::FORM);
        exchange.set_body(body::form(&fields));
    }
}

fn text(holder: &Value) -> Text {
    let text = holder.get("text").to_text();
    if ["encoding", "_encoding"].iter().all(|key| holder.get(key).string() != "base64") {
        return text;
    }
    let packed: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD.decode(packed).map_or(text, Text::from)
}

fn pairs(list: &Value) -> impl Iterator<Item = (Text, Text)> {
    let named = list.items().iter().filter(|pair| !pair.get("name").is_null());
    named.map(|pair| (pair.get("name").to_text(), pair.get("value").to_text()))
}

fn fields(list: &Value) -> Vec<Field> {
    let field = |field: &Value| {
        let optional = |key| field.non_empty(key);
        let (value, file_name) = (field.get("value").string(), optional("fileName"));
        // k6 stores an upload as a data URL.
        let mut upload = None;
        if file_name.is_some()
            && let Some(url) = value.strip_prefix("data:")
            && let Some((_, encoded)) = url.split_once(";base64,")
        {
            upload = STANDARD.decode(encoded).ok();
        }
        Some(Field {
            name: optional("name")?,
            value: upload.unwrap_or_else(|| field.get("value").bytes().into_owned()),
            file_name,
            content_type: optional("contentType"),
        })
    };
    list.items().iter().filter_map(field).collect()
}
