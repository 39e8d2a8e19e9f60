//! Builds the request that curl would send for a list of arguments.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use spanfuzz_ir::MASK;
use spanfuzz_ir::name::is_among;

use crate::exchange::{Exchange, Url};
use crate::format::Sink;
use crate::format::body::{self, FILE_CONTENT, Field};
use crate::format::template::Template;

/// The short options that affect the request, with their long names.
const SHORT: [(u8, &str); 13] = [
    (b'A', "user-agent"),
    (b'b', "cookie"),
    (b'd', "data"),
    (b'e', "referer"),
    (b'F', "form"),
    (b'G', "get"),
    (b'g', "globoff"),
    (b'H', "header"),
    (b'I', "head"),
    (b'r', "range"),
    (b'T', "upload-file"),
    (b'u', "user"),
    (b'X', "request"),
];

const SHORT_WITH_VALUE: &[u8] = b"AbCcDdEeFHKmoPQrTtUuwXxYyz";

/// All long options that take a value. Irrelevant ones are listed too, so that their value is not mistaken for a URL.
const LONG_WITH_VALUE: &str = "abstract-unix-socket alt-svc aws-sigv4 cacert capath cert cert-type ciphers config \
    connect-timeout connect-to continue-at cookie cookie-jar crlfile curves data data-ascii data-binary data-raw \
    data-urlencode dns-servers doh-url dump-header etag-compare etag-save expect100-timeout form form-string \
    header hsts interface json keepalive-time key key-type limit-rate local-port max-filesize max-redirs max-time \
    netrc-file noproxy oauth2-bearer output output-dir parallel-max pass pinnedpubkey preproxy proto proto-default \
    proto-redir proxy proxy-cacert proxy-cert proxy-header proxy-key proxy-user range rate referer request \
    request-target resolve retry retry-delay retry-max-time socks4 socks4a socks5 socks5-hostname speed-limit \
    speed-time stderr time-cond tls-max trace trace-ascii unix-socket upload-file url url-query user user-agent \
    variable write-out";

/// Each URL gets its own copy of the body, so their number is limited.
const MAX_URLS: usize = 16;

#[derive(Default)]
struct Command {
    urls: Vec<String>,
    method: Option<String>,
    /// The method that the other options imply.
    implied: Option<&'static str>,
    headers: Vec<(String, String)>,
    /// Headers that `-H` overrides.
    defaults: Vec<(&'static str, String)>,
    cookies: Vec<String>,
    data: Vec<Vec<u8>>,
    query: Vec<Vec<u8>>,
    form: Vec<Field>,
    data_in_query: bool,
    is_json: bool,
    globbing_off: bool,
}

/// Returns one exchange for each URL in the command.
pub fn exchanges(
    words: &[Vec<u8>],
    template: &mut Template,
    sink: &mut Sink,
) -> Vec<Result<Exchange, String>> {
    let mut exchanges = Vec::new();
    for words in words.split(|word| word == b"--next" || word == b"-:") {
        let mut command = Command::default();
        for (option, value) in options(words) {
            command.apply(&option, value, sink);
        }
        // If some arguments look like URLs, the others are stray words or values of unknown options.
        if command.urls.iter().any(|url| url.contains('/')) {
            command.urls.retain(|url| url.contains('/'));
        }
        match command.urls.len() {
            0 => exchanges.push(Err("it has no URL".into())),
            1..=MAX_URLS => exchanges.extend(command.urls.iter().map(|url| command.exchange(url, template))),
            _ => exchanges.push(Err(format!("it has more than {MAX_URLS} URLs"))),
        }
    }
    exchanges
}

/// Returns the long name and the value of each option. Positional arguments get the name `url`.
fn options(words: &[Vec<u8>]) -> Vec<(String, &[u8])> {
    let (mut options, mut words) = (Vec::new(), words.iter().map(Vec::as_slice));
    while let Some(word) = words.next() {
        if let Some(long) = word.strip_prefix(b"--") {
            let mut halves = long.splitn(2, |&byte| byte == b'=');
            let name = String::from_utf8_lossy(halves.next().unwrap_or_default()).into_owned();
            let mut value = halves.next();
            if value.is_none() && is_among(&name, LONG_WITH_VALUE) {
                value = words.next();
            }
            options.push((name, value.unwrap_or_default()));
        } else if let Some(mut letters) = word.strip_prefix(b"-") {
            while let Some(letter) = letters.split_off_first() {
                let mut value: &[u8] = &[];
                if SHORT_WITH_VALUE.contains(letter) {
                    value = if letters.is_empty() {
                        words.next().unwrap_or_default()
                    } else {
                        std::mem::take(&mut letters)
                    };
                }
                if let Some((_, long)) = SHORT.iter().find(|(short, _)| short == letter) {
                    options.push(((*long).into(), value));
                }
            }
        } else {
            options.push(("url".into(), word));
        }
    }
    options
}

impl Command {
    fn apply(&mut self, option: &str, value: &[u8], sink: &mut Sink) {
        let text = String::from_utf8_lossy(value).into_owned();
        match option {
            "url" if !text.is_empty() => self.urls.push(text),
            "request" => self.method = Some(text),
            "head" => self.implied = Some("HEAD"),
            "get" => self.data_in_query = true,
            "globoff" => self.globbing_off = true,
            // `Name:` removes a header, and `Name;` sends it with an empty value.
            "header" => match (text.split_once(':'), text.strip_suffix(';')) {
                (Some((name, value)), _) if !value.trim().is_empty() => {
                    self.headers.push((name.into(), value.into()))
                }
                (None, Some(name)) => self.headers.push((name.into(), String::new())),
                _ => {}
            },
            // A value without `=` is the name of a cookie file.
            "cookie" if text.contains('=') => self.cookies.push(text),
            "user-agent" => self.defaults.push(("User-Agent", text)),
            "referer" => self.defaults.push(("Referer", text)),
            "range" => self.defaults.push(("Range", format!("bytes={text}"))),
            "user" => self.defaults.push(("Authorization", format!("Basic {MASK}"))),
            "oauth2-bearer" => self.defaults.push(("Authorization", format!("Bearer {text}"))),
            "url-query" => {
                self.query.push(value.strip_prefix(b"+").map_or_else(|| url_encoded(value), Vec::from))
            }
            "data-urlencode" => self.data.push(url_encoded(value)),
            "json" => {
                self.is_json = true;
                self.defaults
                    .extend(["Content-Type", "Accept"].map(|name| (name, "application/json".into())));
                self.apply("data", value, sink);
            }
            "data" | "data-ascii" | "data-binary" if value.starts_with(b"@") => {
                sink.warn(body::FROM_FILE);
                self.data.push(if text.ends_with("json") { "{}".into() } else { body::file_content(&text) });
            }
            "data" | "data-ascii" | "data-binary" | "data-raw" => self.data.push(value.into()),
            "upload-file" => {
                sink.warn(body::FROM_FILE);
                self.implied = Some("PUT");
                self.data.push(body::file_content(&text));
            }
            "form" | "form-string" => {
                let (name, content) = text.split_once('=').unwrap_or((&text, ""));
                let field =
                    if option == "form" { form_field(name, content) } else { Field::text(name, content) };
                self.form.push(field);
            }
            _ => {}
        }
    }

    fn exchange(&self, url: &str, template: &mut Template) -> Result<Exchange, String> {
        let mut url = template.expand_url(url);
        if !self.globbing_off {
            url = ["[", "]", "{", "}"].iter().fold(url, |url, sign| url.replace(&format!("\\{sign}"), sign));
        }
        let data = if self.is_json { self.data.concat() } else { self.data.join(&b'&') };
        let posts = !self.form.is_empty() || (!self.data.is_empty() && !self.data_in_query);
        let method = self.method.as_deref().or(self.implied).unwrap_or(if posts { "POST" } else { "GET" });
        let mut exchange = Exchange::new(method, &url)?;
        for (name, value) in &self.headers {
            exchange.add_header(name, value);
        }
        for (name, value) in self.defaults.iter().rev() {
            exchange.default_header(name, value);
        }
        exchange.default_header("Cookie", self.cookies.join("; "));
        exchange.add_query(&self.query.join(&b'&'));
        if !self.form.is_empty() {
            body::set_multipart(&mut exchange, &self.form);
        } else if self.data_in_query {
            exchange.add_query(&data);
        } else if !data.is_empty() {
            exchange
                .default_header("Content-Type", if self.implied == Some("PUT") { "" } else { body::FORM });
            exchange.set_body(data);
        }
        // Third-party requests only appear in commands copied from a browser, which has these headers.
        if ["referer", "origin", "sec-fetch-site"].iter().any(|name| exchange.request.header(name).is_some())
        {
            exchange.host = Some(Url::split(&url)?.host.into());
        }
        Ok(exchange)
    }
}

/// Encodes a `--data-urlencode` argument: `name=content`, `name@path` or `content`.
fn url_encoded(value: &[u8]) -> Vec<u8> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let (name, content) = match (memchr::memchr(b'=', value), memchr::memchr(b'@', value)) {
        (Some(at), _) => (&value[..at], &value[at + 1..]),
        (None, Some(at)) => (&value[..at], FILE_CONTENT.as_bytes()),
        (None, None) => (&[][..], value),
    };
    let sign: &[u8] = if name.is_empty() { b"" } else { b"=" };
    [name, sign, percent_encode(content, ESCAPED).to_string().as_bytes()].concat()
}

/// Parses a `--form` value: `text`, `"text"`, `@path` or `<path`, with optional `;type=` and `;filename=`.
fn form_field(name: &str, content: &str) -> Field {
    let end = [";type=", ";filename="].iter().filter_map(|key| content.find(key)).min();
    let (content, parameters) = content.split_at(end.unwrap_or(content.len()));
    let unquoted = |text: &str| match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(inside) => inside.replace("\\\"", "\"").replace("\\\\", "\\"),
        None => text.into(),
    };
    let parameter =
        |key| parameters.split(';').find_map(|parameter| parameter.strip_prefix(key)).map(unquoted);
    let field = match content.strip_prefix('@') {
        Some(path) => Field::file(name.into(), &unquoted(path)),
        None if content.starts_with('<') => Field::text(name, FILE_CONTENT),
        None => Field::text(name, unquoted(content)),
    };
    Field { content_type: parameter("type="), file_name: parameter("filename=").or(field.file_name), ..field }
}
