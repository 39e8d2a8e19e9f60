//! Logins against a local test server.

use std::sync::Mutex;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// Sends the same response to every request, with the request's number in place of `#`.
pub async fn serve(head: &'static str, body: &'static str) -> Server {
    serve_with(move |_, number| format!("{head}\r\n\r\n{body}").replace('#', &number.to_string())).await
}

/// `respond` receives each request and its number, and returns a response that starts with its status.
pub async fn serve_with(respond: impl Fn(&str, usize) -> String + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server =
        Server { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
    let requests = server.requests.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !is_complete(&request) && stream.read_buf(&mut request).await.unwrap() > 0 {}
            let request = String::from_utf8(request).unwrap();
            requests.lock().unwrap().push(request.clone());
            let response = respond(&request, requests.lock().unwrap().len());
            let response = format!("HTTP/1.1 {}", response.replacen("\r\n", "\r\nConnection: close\r\n", 1));
            stream.write_all(response.as_bytes()).await.unwrap();
        }
    });
    server
}

fn is_complete(request: &[u8]) -> bool {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let Ok(httparse::Status::Complete(head)) = httparse::Request::new(&mut headers).parse(request) else {
        return false;
    };
    let length = headers.iter().find(|header| header.name == "content-length");
    request.len() >= head + length.map_or(0, |header| str::from_utf8(header.value).unwrap().parse().unwrap())
}

impl Server {
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub async fn get(session: &Session) -> String {
    sent(session, &mut Context::default(), &step("GET /", &[], "")).await.unwrap()
}

const LOGIN: &str = "[auth.login]\nurl = '/login'\njson = { user = 'ada', password = '${CARGO_PKG_NAME}' }\n";

#[tokio::test]
async fn steps_in_flight_share_one_login() {
    let server = serve("200 OK", r#"{"data":{"ticket":"token-#"}}"#).await;
    let session = open(&format!("{LOGIN}token = 'data.ticket'"), &format!("{}/api/", server.url)).unwrap();
    let wires = tokio::join!(get(&session), get(&session), get(&session));
    assert_eq!(<[String; 3]>::from(wires), ["GET /|Authorization: Bearer token-1"; 3]);
    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(request.starts_with("POST /api/login ") && request.contains("application/json"), "{request}");
    assert!(request.contains(r#""password":"spanfuzz-session""#), "{request}");

    let recorded = step("POST /login", &[], r#"{"password":"***"}"#);
    let wire = sent(&session, &mut Context::default(), &recorded).await.unwrap();
    assert!(wire.ends_with(r#"{"password":"spanfuzz-session"}"#), "{wire}");
}

#[tokio::test]
async fn an_expiring_token_is_renewed_and_the_old_one_stays_secret() {
    let server = serve("200 OK", r#"{"access_token":"token-#","expires_in":0.3}"#).await;
    let text = "[auth.oauth2]\nurl = '/token'\nclient_id = 'app'\nclient_secret = 'a:secret'\nscope = 'a b'";
    let session = open(text, &server.url).unwrap();
    session.log_in().await.unwrap();
    while get(&session).await.ends_with("token-1") {}
    assert_eq!(redacted(&session, "token-1 token-2 a:secret YXBwOmElM0FzZWNyZXQ="), "*** *** *** ***");
    let request = &server.requests()[1];
    assert!(request.contains("authorization: Basic YXBwOmElM0FzZWNyZXQ=\r\n"), "{request}");
    assert!(request.ends_with("\r\ngrant_type=client_credentials&scope=a%20b"), "{request}");

    open(&format!("{text}\nclient_auth = 'body'"), &server.url).unwrap().log_in().await.unwrap();
    assert!(server.requests().pop().unwrap().contains("\r\nclient_id=app&client_secret=a%3Asecret&"));
}

#[tokio::test]
async fn rejected_steps_trigger_a_new_login() {
    let server = serve("200 OK\r\nX-Auth: token-#", "").await;
    let session = open(&format!("{LOGIN}token = 'header.X-Auth'\nheader = 'X-Auth'"), &server.url).unwrap();
    session.log_in().await.unwrap();
    let (mut context, step) = (Context::default(), step("GET /", &[], ""));
    while sent(&session, &mut context, &step).await.unwrap() == "GET /|X-Auth: token-1" {
        respond(&session, &mut context, &step, 401, "");
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    assert_eq!((get(&session).await.as_str(), server.requests().len()), ("GET /|X-Auth: token-2", 2));
}

#[tokio::test]
async fn a_cookie_is_taken_from_a_redirect() {
    let server = serve_with(|request, number| match request.starts_with("POST") {
        true => format!("302 Found\r\nLocation: /home\r\nSet-Cookie: sid=cookie{number}; HttpOnly\r\n\r\n"),
        false => "200 OK\r\nSet-Cookie: a=b\r\n\r\n".into(),
    })
    .await;
    let text = format!("[auth.login]\nurl = '{}/in'\nform = {{ pw = 'a&b' }}\ncookie = 'sid'", server.url);
    let session = offline(&text);
    // The first request looks for a login page, and the last one follows the redirect.
    assert_eq!(get(&session).await, "GET /|Cookie: sid=cookie2; a=b");
    assert_eq!(redacted(&session, "cookie2"), "***");
    assert!(matches!(&server.requests()[..], [_, request, _] if request.ends_with("\r\npw=a%26b")));
}

#[tokio::test]
async fn a_login_fails_if_its_redirect_leads_back_to_a_login() {
    const FORM: &str = "200 OK\r\n\r\n<html><form><input type=password name=p></form>";
    for (destination, is_accepted) in [
        ("/login?fehler", false),
        ("/start", false),
        ("/pforte", false),
        ("/login?weiter", true),
        ("/new-password", true),
        ("http://other.invalid/", true),
    ] {
        let server = serve_with(move |request, _| {
            let redirect = |to| format!("302 Found\r\nLocation: {to}\r\nSet-Cookie: sid=1\r\n\r\n");
            match request.split(" HTTP").next().unwrap() {
                "POST /login" => redirect(destination),
                "GET /login?weiter" => redirect("/home"),
                "GET /home" | "GET /login" | "GET /login?fehler" => "200 OK\r\n\r\n".into(),
                "GET /pforte" => FORM.into(),
                "GET /new-password" if request.contains("sid=1") => FORM.into(),
                _ => redirect("/login"),
            }
        })
        .await;
        let result = open(LOGIN, &server.url).unwrap().log_in().await;
        assert_eq!(result.is_ok(), is_accepted, "{destination}: {result:?}");
    }
}

#[tokio::test]
async fn a_failed_login_says_why_and_shows_no_secret() {
    for (head, body, expected) in [
        (
            "401 No",
            "bad password\n\x1bspanfuzz-session",
            "/login was rejected with 401: bad password  ***\nCheck the",
        ),
        (
            "200 OK",
            r#"{"ticket":"spanfuzz-session"}"#,
            "has no token or cookie\nThe response has: status 200, `ticket`.",
        ),
        ("nonsense", "", "/login did not respond"),
    ] {
        let error = open(LOGIN, &serve(head, body).await.url).unwrap().log_in().await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.is_unreachable(), head == "nonsense");
    }
}

#[tokio::test]
async fn a_token_may_come_in_a_header() {
    let server = serve("200 OK\r\nAuthorization: Bearer first-#\r\nX-Auth-Token: second-#", "{}").await;
    let login = |more: &str| open(&format!("[auth.login]\nurl = '/in'\n{more}"), &server.url).unwrap();
    assert_eq!(get(&login("")).await, "GET /|Authorization: Bearer first-1");
    let named = login("token = 'header.x-auth-token'\nheader = 'X-Auth-Token'");
    assert_eq!(get(&named).await, "GET /|X-Auth-Token: second-2");
    assert_eq!(redacted(&named, "second-2"), "***");
    let error = login("token = 'jwt'").log_in().await.unwrap_err().to_string();
    assert!(error.contains("`header.x-auth-token`"), "{error}");
}
