//! Reads `.http` and `.rest` files in the dialects of JetBrains, VS Code's REST Client, Visual Studio and httpyac.

use std::collections::HashSet;

use super::body;
use super::template::Template;
use super::{Format, Sink, curl};
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

const METHODS: &str = "GET POST PUT PATCH DELETE HEAD OPTIONS TRACE CONNECT QUERY GRAPHQL PROPFIND PROPPATCH MKCOL \
                       COPY MOVE LOCK UNLOCK REPORT SEARCH PURGE LINK UNLINK MERGE PUBLISH BOLT";

/// Keywords that start a request in an unsupported protocol.
const OTHER_PROTOCOLS: [&str; 8] = ["WEBSOCKET", "WS", "WSS", "GRPC", "MQTT", "AMQP", "SSE", "EVENTSOURCE"];

fn recognises(head: &str) -> bool {
    let lines = || head.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line));
    lines().any(|line| is_request_line(line) || variable(line).is_some())
        || lines().next().is_some_and(is_bare_url)
}

fn is_comment(line: &str) -> bool {
    line.starts_with('#') || line.starts_with("//")
}

fn is_separator(line: &str) -> bool {
    line.trim_start().starts_with("###")
}

/// Splits a line into its leading method and the rest.
fn split_method(line: &str) -> Option<(&str, &str)> {
    let (method, rest) = line.split_once(char::is_whitespace)?;
    let is_custom = method.bytes().all(|byte| byte.is_ascii_uppercase()) && rest.contains(" HTTP/");
    let mut known = METHODS.split(' ').chain(OTHER_PROTOCOLS);
    (is_custom || known.any(|known| known.eq_ignore_ascii_case(method))).then(|| (method, rest.trim_start()))
}

/// Returns whether the line is clearly a request line, and not prose that starts with a word such as "Get".
fn is_request_line(line: &str) -> bool {
    split_method(line).is_some_and(|(method, rest)| {
        let url = rest.split(' ').next().unwrap_or_default();
        let is_upper_case = method.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_only_url = !rest.contains(' ') || rest.contains("{{") || url.contains("://");
        let has_version = rest.rsplit(' ').next().is_some_and(|last| last.starts_with("HTTP/"));
        (url.starts_with(['/', '{'])
            || url.contains("://")
            || (is_upper_case && url.contains(['/', ':', '.'])))
            && (is_only_url || has_version)
    })
}

fn is_bare_url(line: &str) -> bool {
    ["http://", "https://", "ws://", "wss://", "localhost", "/"].iter().any(|start| line.starts_with(start))
        && !line.starts_with("/*")
        && (!line.starts_with('/') || !line.contains(' '))
        || (line.starts_with("{{")
            && line.split_once("}}").is_some_and(|(name, _)| !name.contains(['(', '='])))
}

/// Parses `@name = value`.
fn variable(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix('@')?.split_once('=')?;
    let (name, value) = (name.trim_end_matches(':').trim(), value.trim());
    (!name.is_empty() && !name.contains(char::is_whitespace)).then_some((name, value))
}

/// The unread lines of a block, with their line numbers.
type Lines<'a> = &'a [(usize, &'a str)];

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    let text = source.text()?;
    let lines: Vec<(usize, &str)> = (1..).zip(text.lines()).collect();
    let mut template = Template::new(sink.environment);
    // A variable may be used above the line that sets it.
    let mut seen = HashSet::new();
    for (name, value) in lines.iter().filter_map(|(_, line)| variable(line.trim())) {
        if seen.insert(name) {
            template.assign(name, value);
        }
    }
    for mut block in lines.split(|(_, line)| is_separator(line)) {
        while let Some(&(number, line)) = preamble(&mut block, &mut template) {
            if curl::starts_command(line) {
                let commands: Vec<&str> = std::mem::take(&mut block).iter().map(|(_, line)| *line).collect();
                curl::read_commands(&template.expand(&commands.join("\n")), number, &mut template, sink);
            } else {
                let exchange = request(&mut block, &mut template, sink);
                template.add(format!("line {number}"), exchange);
            }
        }
    }
    template.finish(sink)
}

/// Consumes the scripts, variables and comments before the next request. Returns the first line of that request, or
/// `None` at the end of the block.
fn preamble<'a>(block: &mut Lines<'a>, template: &mut Template) -> Option<&'a (usize, &'a str)> {
    loop {
        let first = block.first()?;
        let line = first.1.trim();
        if let Some(end) = script_end(line) {
            let length =
                block.iter().position(|(_, line)| line.contains(end)).map_or(block.len(), |at| at + 1);
            let script: Vec<&str> = block.split_off(..length)?.iter().map(|(_, line)| *line).collect();
            template.read_script(&script.join("\n").replace("{%", ";").replace(end, ";"));
            continue;
        }
        if line.starts_with("HTTP/") {
            // The rest of the block is an example response.
            *block = &[];
        } else if let Some((name, value)) = variable(line) {
            template.assign(name, value);
        } else if is_comment(line) {
            if let Some(name) = line.trim_start_matches(['#', '/', ' ']).strip_prefix("@name") {
                template.name_next(name.trim_matches([' ', '=', '\t']));
            }
        } else if is_request_line(line)
            || is_bare_url(line)
            || curl::starts_command(line)
            || split_method(line).is_some_and(|(_, rest)| rest.starts_with('/') || !rest.contains(' '))
        {
            return Some(first);
        }
        block.split_off_first();
    }
}

/// If the line opens a script or a block comment, returns the closing delimiter.
fn script_end(line: &str) -> Option<&'static str> {
    let is_inline = line.strip_prefix(['<', '>']).is_some_and(|rest| rest.trim_start().starts_with("{%"));
    let is_braced =
        line.strip_prefix("{{").is_some_and(|rest| !rest.contains("}}") && !rest.contains(['{', '"']));
    if is_inline {
        Some("%}")
    } else if is_braced {
        Some("}}")
    } else {
        line.starts_with("/*").then_some("*/")
    }
}

/// Returns whether the line concerns the response: a handler, an output file, an assertion or an example.
fn ends_request(line: &str) -> bool {
    ["> ", ">>", "<> ", "?? ", "HTTP/1", "HTTP/2", "HTTP/3"].iter().any(|start| line.starts_with(start))
        || (script_end(line.trim_end()).is_some() && !line.starts_with("/*"))
}

fn take_while<'a>(block: &mut Lines<'a>, keep_going: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let length = block.iter().take_while(|(_, line)| keep_going(line)).count();
    block.split_off(..length).unwrap_or_default().iter().map(|(_, line)| *line).collect()
}

fn request(block: &mut Lines, template: &mut Template, sink: &mut Sink) -> Result<Exchange, String> {
    let first = block.split_off_first().map_or("", |(_, line)| line.trim());
    let (method, url) = split_method(first).unwrap_or(("GET", first));
    let mut url = without_version(url).to_owned();
    let continues = |line: &str| {
        let text = line.trim();
        is_comment(text)
            || (text.starts_with(['?', '&', '/']) && !text.starts_with("??"))
            || (text.starts_with("HTTP/") && !text.contains(' '))
    };
    for line in take_while(block, continues).into_iter().map(str::trim).filter(|line| !is_comment(line)) {
        url += if line.starts_with("HTTP/") { "" } else { without_version(line) };
    }
    let in_head = |line: &str| is_comment(line.trim()) || header(line).is_some() || variable(line).is_some();
    let head = take_while(block, in_head);
    let headers: Vec<(&str, &str)> = head.into_iter().filter_map(header).collect();
    let content_type = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    let content_type = template.expand(content_type.map_or("", |(_, value)| value)).to_ascii_lowercase();
    // If there is no `###` separator, the next request line ends the body, unless the body is a batch of requests.
    let is_batch = content_type.starts_with("multipart/") || content_type.contains("/http");
    let in_body = |line: &str| !ends_request(line) && (is_batch || !is_request_line(line));
    let length = block.iter().take_while(|(_, line)| in_body(line)).count();
    let length = block[..length].iter().rposition(|(_, line)| !is_filler(line)).map_or(0, |last| last + 1);
    let body = block.split_off(..length).unwrap_or_default();

    if OTHER_PROTOCOLS.contains(&method) {
        return Err(format!("it is a {method} request, not HTTP"));
    }
    let mut is_graphql = method.eq_ignore_ascii_case("GRAPHQL");
    // httpyac prepends `@host`, which may include a path, to a URL without a host.
    let base = if url.starts_with('/') && template.has("host") { "{{host}}" } else { "" };
    let base = template.expand_url(base);
    let url = template.expand_url(&[base.trim_end_matches('/'), &url].concat());
    let mut exchange = Exchange::new(if is_graphql { "POST" } else { method }, &url)?;
    for (name, value) in headers {
        if name.eq_ignore_ascii_case("x-request-type") && value.eq_ignore_ascii_case("graphql") {
            is_graphql = true;
        } else {
            exchange.add_header(&template.expand(name), template.expand(value));
        }
    }
    let mut files = Vec::new();
    let body = template.expand(&join_body(body, &content_type, &mut files, sink));
    let is_query =
        ["query", "mutation", "fragment"].iter().any(|word| body.starts_with(word)) && body.ends_with('}');
    if is_graphql || (is_query && content_type.contains("json")) {
        let variables = body.rfind("\n{").filter(|&at| body[at + 2..].trim_start().starts_with(['"', '}']));
        let (query, variables) = body.split_at(variables.unwrap_or(body.len()));
        exchange.default_header("Content-Type", "application/json");
        exchange.set_body(body::graphql(query.trim_end(), variables));
    } else {
        let mut pieces = body.split(FILE_MARK);
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for (index, piece) in pieces.enumerate() {
            bytes.extend(files.get(index).into_iter().flatten().chain(piece.as_bytes()));
        }
        exchange.set_body(bytes);
    }
    Ok(exchange)
}

fn without_version(line: &str) -> &str {
    line.rsplit_once(" HTTP/").map_or(line, |(rest, _)| rest.trim_end())
}

fn header(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().split_once(':')?;
    let name = name.trim_end();
    let is_token = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ((is_token || name.starts_with("{{")) && !name.is_empty() && !value.starts_with("//"))
        .then(|| (name, value.trim()))
}

/// Returns whether the line can follow a body without being part of it.
fn is_filler(line: &str) -> bool {
    line.trim().is_empty() || is_comment(line.trim()) || variable(line).is_some()
}

/// Marks where a file's content goes while the body is still a string, because the content may be binary.
const FILE_MARK: &str = "\0file\0";

fn join_body(lines: Lines, content_type: &str, files: &mut Vec<Vec<u8>>, sink: &mut Sink) -> String {
    let is_data = content_type.contains("json") || content_type.starts_with(body::FORM);
    let lines = lines.iter().map(|(_, line)| *line).skip_while(|line| is_filler(line));
    let lines = lines.filter(|line| !(is_data && is_comment(line.trim())));
    let lines = lines.map(|line| {
        if !line.starts_with("< ") && !line.starts_with("<@") {
            return line;
        }
        sink.warn(body::FROM_FILE);
        if content_type.contains("json") {
            return "{}";
        }
        files.push(body::file_content(line));
        FILE_MARK
    });
    if content_type.starts_with(body::FORM) {
        lines.map(|line| line.trim().replacen(" = ", "=", 1).replace(" &", "&")).collect()
    } else if content_type.starts_with("multipart/") {
        lines.flat_map(|line| [line, "\r\n"]).collect()
    } else if content_type.contains("ndjson") {
        lines.flat_map(|line| [line, "\n"]).collect()
    } else {
        lines.collect::<Vec<_>>().join("\n").trim_end().into()
    }
}
