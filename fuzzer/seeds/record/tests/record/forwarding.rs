//! What the client and the service see, and how the recorder starts and stops.

use std::sync::Arc;

use spanfuzz_record::MAX_BODY;

use super::*;

async fn read_through(stream: &mut TcpStream, end: &str) -> String {
    let mut read = Vec::new();
    while !read.ends_with(end.as_bytes()) {
        read.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(read).unwrap()
}

#[tokio::test]
async fn a_request_reaches_the_one_service_and_a_redirect_stays_on_the_proxy() {
    let url = serve(|request| {
        let header = |name| request.headers()[name].to_str().unwrap();
        let seen = format!("{} {} {}", request.uri(), header("authorization"), header("accept-encoding"));
        assert_eq!(header("origin"), format!("http://{}", header("host")));
        Response::builder()
            .status(302)
            .header("location", format!("{}/next", header("origin")))
            .body(seen.into())
            .unwrap()
    });
    let proxy = Running::start(&format!("{}/api", url.await), |_| {}).await;
    let own = format!("http://{}", proxy.address);
    let head = format!(
        "GET http://other.invalid/a/../%7e?q\nAuthorization: abc\nAccept-Encoding: br, gzip\nOrigin: {own}"
    );
    let response = proxy.send(&head, "").await;
    assert!(
        response.starts_with("HTTP/1.1 302") && response.ends_with("\r\n/api/a/../%7e?q abc gzip"),
        "{response}"
    );
    assert!(response.contains(&format!("location: {own}/next\r\n")), "{response}");
    assert!(proxy.send("CONNECT other.invalid:443", "").await.starts_with("HTTP/1.1 400"));
    let (_, _, lines) = proxy.finish().await;
    assert!(matches!(&lines[..], [line] if line.request.url == "/api/a/../%7e?q"));
    assert!(spanfuzz_ir::time::parse(&Value::text(&*lines[0].time)) > Some(1_700_000_000_000));
}

#[tokio::test]
async fn a_large_body_passes_whole_and_is_not_recorded() {
    let url = serve(|request| match request.body().len() {
        0 => Response::new(vec![b'y'; MAX_BODY + 1].into()),
        length => Response::new(length.to_string().into()),
    });
    let proxy = Running::start(&url.await, |_| {}).await;
    assert!(proxy.send("POST /up", vec![b'x'; 3 * MAX_BODY]).await.ends_with(&(3 * MAX_BODY).to_string()));
    assert!(proxy.send("GET /down", "").await.ends_with(&"y".repeat(MAX_BODY + 1)));
    let (summary, _, lines) = proxy.finish().await;
    assert_eq!(
        (summary.unreadable, &*lines[0].request.url, response_body(&lines[0])),
        (1, "/down", Text::default())
    );
}

#[tokio::test]
async fn a_response_streams_and_may_finish_after_the_stop() {
    let (listener, url) = listen().await;
    let proxy = Running::start(&url, |_| {}).await;
    let mut client = TcpStream::connect(proxy.address).await.unwrap();
    client.write_all(b"GET /events HTTP/1.1\r\nX-CamelCase: 1\r\n\r\n").await.unwrap();
    let (mut service, _) = listener.accept().await.unwrap();
    assert!(read_through(&mut service, "\r\n\r\n").await.contains("X-CamelCase: 1"));
    service.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n").await.unwrap();
    read_through(&mut client, "one").await;
    let rest = async {
        service.write_all(b"3\r\ntwo\r\n0\r\n\r\n").await.unwrap();
        read_through(&mut client, "two\r\n0\r\n\r\n").await;
    };
    let ((_, _, lines), ()) = tokio::join!(biased; proxy.finish(), rest);
    assert_eq!(response_body(&lines[0]), Text::from("onetwo"));
}

#[tokio::test]
async fn a_websocket_passes_unrecorded() {
    let (listener, url) = listen().await;
    let proxy = Running::start(&url, |_| {}).await;
    let mut client = TcpStream::connect(proxy.address).await.unwrap();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    client.write_all(format!("GET /ws HTTP/1.1\r\n{upgrade}").as_bytes()).await.unwrap();
    let (mut service, _) = listener.accept().await.unwrap();
    read_through(&mut service, "\r\n\r\n").await;
    service.write_all(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}ping").as_bytes()).await.unwrap();
    read_through(&mut client, "ping").await;
    client.write_all(b"pong").await.unwrap();
    read_through(&mut service, "pong").await;
    assert_eq!(proxy.finish().await.0, Summary::default());
}

#[tokio::test]
async fn a_service_that_hangs_up_gives_a_502_and_a_line_with_no_response() {
    let (listener, url) = listen().await;
    let proxy = Running::start(&url, |_| {}).await;
    let (response, ()) = tokio::join!(proxy.send("GET /", ""), async { drop(listener.accept().await) });
    assert!(response.starts_with("HTTP/1.1 502") && response.contains("no response from"), "{response}");
    assert_eq!(proxy.finish().await.2[0].response, None);
}

#[tokio::test]
async fn an_https_service_is_reached_only_if_it_is_trusted() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is compiled in")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = acceptor.accept(stream).await {
                tokio::spawn(serve_connection(stream, echo));
            }
        }
    });
    let (url, ca) = (url.replace("http", "https"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&ca, made.cert.pem()).unwrap();
    assert!(Running::start(&url, |_| {}).await.send("GET /", "").await.starts_with("HTTP/1.1 502"));
    let target =
        Protocols::default().target(&url, &Tls { ca: Some(ca.path().into()), ..Tls::default() }).unwrap();
    assert!(
        Running::start(&url, |config| config.target = target)
            .await
            .send("POST /", "hello")
            .await
            .ends_with("hello")
    );
}

#[tokio::test]
async fn invalid_settings_are_rejected_and_only_a_recording_is_appended_to() {
    let (url, folder) = (serve(echo).await, tempfile::tempdir().unwrap());
    let bind = async |config| Recorder::new(config, |_| {}).await.err();
    let usual = || config(&url, &folder);
    assert!(matches!(bind(Config { sample: 10.0, ..usual() }).await, Some(Error::Sample(_))));
    assert!(matches!(
        bind(Config { listen: url["http://".len()..].into(), ..usual() }).await,
        Some(Error::Listen { .. })
    ));
    assert!(matches!(
        bind(Config { out: Some(folder.path().into()), ..usual() }).await,
        Some(Error::Write { .. })
    ));
    std::fs::write(usual().out.unwrap(), "my notes").unwrap();
    assert!(matches!(bind(usual()).await, Some(Error::Occupied(_))));
    std::fs::write(usual().out.unwrap(), r#"{"spanfuzz":1,"ti"#).unwrap();
    assert!(bind(usual()).await.is_none());
    assert_eq!(std::fs::read_to_string(usual().out.unwrap()).unwrap(), "{\"spanfuzz\":1,\"ti\n");
}
