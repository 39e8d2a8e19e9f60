//! Parses JSON access logs. Field names and nesting differ between servers, so fields are matched by the last
//! component of their path.

use std::borrow::Cow;
use std::net::SocketAddr;

use spanfuzz_ir::name::{is_among, squashed};
use spanfuzz_ir::{MASK, Value};

use super::{NO_REQUEST, from_request_line, is_target, present};
use crate::clock;
use crate::exchange::Exchange;
use crate::format::body::{self, Field};
use crate::json::Json;

// The known names of each field, in lower case without separators, in order of preference.
const REQUEST_LINE: &str = "request requestline httprequest firstrequestline";
const METHOD: &str = "method requestmethod httpmethod reqmethod clientrequestmethod csmethod verb";
const TARGET: &str = "requesturi originalurl clientrequesturi uri url requesturl requrl httpurl target original full \
                      fullurl requestpath rawpath path httppath urlpath uripath pathname clientrequestpath \
                      csuristem request endpoint resourcepath";
const QUERY: &str = "querystring rawquerystring requestquery rawquery urlquery uriquery csuriquery args query \
                     queryparams querystringparameters";
const BODY: &str = "requestbody reqbody body postdata";
const HEADERS: &str = "requestheaders reqheaders headers";
const STATUS: &str = "status statuscode responsestatus responsecode downstreamstatus httpstatus httpstatuscode \
                      responsestatuscode edgeresponsestatus scstatus code response";
const TIME: &str = "timeiso8601 timelocal timestamp ts time starttime startutc requesttime edgestarttimestamp \
                    datetime date msec";
const USER: &str = "userid remoteuser clientusername";
const CLIENT: &str = "clientip httpxforwardedfor xforwardedfor remoteip clienthost remoteaddr remoteaddress \
                      sourceip ip downstreamremoteaddress";

/// Objects whose fields would be mistaken for the request's own.
const OPAQUE: &str = "body data file headers params query referer referrer reqheaders requestbody requestheaders \
                      respheaders responsebody responseheaders upstream useragent";

/// The fields of an entry at any depth, with normalised names.
struct Fields<'a>(Vec<(String, &'a Value)>);

impl<'a> Fields<'a> {
    fn collect(&mut self, object: &'a Value, in_response: bool) {
        for (key, value) in object.entries() {
            // A dotted key such as `http.request.method` also counts as nesting.
            let mut names = key.rsplit(|&byte| byte == b'.').map(squashed);
            let (name, holder) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
            let is_response = |name: &str| matches!(name, "response" | "res" | "resp");
            let in_response = in_response || is_response(&holder);
            if matches!(value, Value::Map(_)) && !is_among(&name, OPAQUE) {
                self.collect(value, in_response || is_response(&name));
            } else if !is_among(&holder, OPAQUE)
                && (!in_response || name.starts_with("status") || name == "code")
            {
                self.0.push((name, value));
            }
        }
    }

    fn all(&self, names: &'static str) -> impl Iterator<Item = &'a Value> {
        let named = |name| self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| *value);
        names.split(' ').flat_map(named)
    }

    fn texts(&self, names: &'static str) -> impl Iterator<Item = Cow<'a, str>> {
        let plain = self.all(names).filter(|value| !matches!(value, Value::Map(_) | Value::List(_)));
        plain.map(Json::string).filter(|text| present(text).is_some())
    }
}

pub fn exchange(entry: &Value) -> Result<Exchange, String> {
    let mut fields = Fields(Vec::new());
    fields.collect(entry, false);
    let Some(mut exchange) = request(&fields) else {
        // Docker and log shippers wrap the server's original line in a JSON object.
        let mut wrapped = fields.texts("log message msg textpayload line");
        return wrapped.find_map(|line| super::entry(line.trim().as_bytes()).ok()).ok_or(NO_REQUEST.into());
    };
    add_headers(entry, &fields, &mut exchange);
    // Elastic Common Schema logs a body as an object with `bytes` and `content`.
    let body = fields.all(BODY).map(|body| match (body.field("bytes"), body.field("content")) {
        (Some(_), Some(content)) => content,
        _ => body,
    });
    if let Some(body) = body.map(Value::to_text).find(|body| !matches!(&**body, b"" | b"-" | b"{}")) {
        exchange.default_header("Content-Type", body_type(&body));
        exchange.set_body(&*body);
    }
    for status in fields.all(STATUS) {
        if exchange.response.status == 0 {
            exchange.set_status(status);
        }
    }
    exchange.time = fields.texts(TIME).find_map(|time| clock::parse(&time));
    let agent = exchange.request.header("user-agent").cloned().unwrap_or_default();
    let client = fields.texts(CLIENT).next().map(|address| {
        let address = address.parse::<SocketAddr>().map_or(address.to_string(), |both| both.ip().to_string());
        format!("{address} {agent}")
    });
    exchange.user = fields.texts(USER).next().map(Cow::into_owned).or(client).map(Into::into);
    Ok(exchange)
}

fn request(fields: &Fields) -> Option<Exchange> {
    if let Some(exchange) = fields.texts(REQUEST_LINE).find_map(|line| from_request_line(&line).ok()) {
        return Some(exchange);
    }
    let targets: Vec<Cow<str>> = fields.texts(TARGET).filter(|target| is_target(target)).collect();
    let target = targets.iter().find(|target| target.contains('?')).or(targets.first())?;
    let mut exchange = fields.texts(METHOD).find_map(|method| Exchange::new(&method, target).ok())?;
    if !target.contains('?') {
        let mut queries = fields.all(QUERY).map(|query| match query {
            Value::Map(_) => {
                body::form(&repeated(query).map(|(name, value)| Field::text(name, value)).collect::<Vec<_>>())
            }
            _ => present(&query.string()).unwrap_or_default().trim_start_matches('?').into(),
        });
        exchange.add_query(&queries.find(|query| !query.is_empty()).unwrap_or_default());
    }
    Some(exchange)
}

/// Returns the entries of an object. A list value yields one entry per item.
fn repeated(object: &Value) -> impl Iterator<Item = (String, String)> {
    object.entries().iter().flat_map(|(name, value)| {
        let values =
            if matches!(value, Value::List(_)) { value.items() } else { std::slice::from_ref(value) };
        values.iter().map(|value| (name.to_string(), value.string().into_owned()))
    })
}

fn add_headers(entry: &Value, fields: &Fields, exchange: &mut Exchange) {
    for (name, value) in fields.all(HEADERS).take(1).flat_map(repeated) {
        // Caddy writes this in place of a credential.
        exchange.add_header(&name, if value == "REDACTED" { MASK } else { &value });
    }
    for (key, value) in repeated(entry).filter(|(_, value)| present(value).is_some()) {
        let nginx = key.strip_prefix("http_").filter(|name| {
            (name.starts_with("x_")
                || name.starts_with("accept")
                || matches!(*name, "authorization" | "cookie" | "origin"))
                && !name.starts_with("x_forwarded")
        });
        let traefik = key.strip_prefix("request_").filter(|name| name.starts_with(char::is_uppercase));
        if let Some(name) = nginx.or(traefik) {
            exchange.default_header(&name.replace('_', "-"), value);
        }
    }
    for (header, names) in [
        ("User-Agent", "httpuseragent useragent"),
        ("Referer", "httpreferer httpreferrer referer referrer"),
        ("Content-Type", "requestcontenttype httpcontenttype contenttype"),
    ] {
        exchange.default_header(header, fields.texts(names).next().unwrap_or_default().as_bytes());
    }
}

/// Guesses the content type of a body. Logs rarely record it, and most services reject a body without one.
fn body_type(body: &[u8]) -> &'static str {
    match body.trim_ascii_start() {
        [b'{' | b'[', ..] => "application/json",
        [b'<', ..] => "application/xml",
        _ if body.contains(&b'=') && !body.contains(&b'\n') => body::FORM,
        _ => "",
    }
}
