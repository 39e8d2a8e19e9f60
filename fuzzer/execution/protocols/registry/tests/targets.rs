//! Parsing target URLs with the built-in protocols.

use spanfuzz_protocols::{ProtocolId, Protocols, Tls};

#[test]
fn a_base_path_is_added_once() {
    let target = Protocols::default().target("http://127.0.0.1:1/api/", &Tls::default()).unwrap();
    for (given, sent) in
        [("/a", "/api/a"), ("/api/a", "/api/a"), ("/api?q", "/api?q"), ("/apiary", "/api/apiary")]
    {
        let mut path = given.as_bytes().to_vec();
        target.rebase(&mut path);
        assert_eq!(path, sent.as_bytes());
    }
}

#[test]
fn a_scheme_gives_the_protocol_and_the_port() {
    for (url, protocol, secure, port) in [
        ("https://a", ProtocolId::Http, true, 443),
        ("grpc://a:2379", ProtocolId::Grpc, false, 2379),
        ("mqtts://a?version=3.1.1", ProtocolId::Mqtt, true, 8883),
        ("bolt://[::1]", ProtocolId::Bolt, false, 12200),
    ] {
        let target = Protocols::default().target(url, &Tls::default()).unwrap();
        let read = (target.protocol(), target.is_secure(), target.port());
        assert_eq!(read, (protocol, secure, port));
    }
}

#[test]
fn a_rejected_url_does_not_repeat_its_password() {
    for url in
        ["localhost:8080", "ftp://a", "http://", "grpc://", "http://ada:hunter2@a", "http://a/?key=hunter2"]
    {
        let error = Protocols::default().target(url, &Tls::default()).unwrap_err().to_string();
        assert!(error.contains("invalid target URL") && !error.contains("hunter2"), "{error}");
    }
}
