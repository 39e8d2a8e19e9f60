//! Adds a protocol from outside, with only the public API. A request is one line, and so is its response.

use std::time::Duration;

use spanfuzz_executor::{Execute, Executor, Runtime, Setup};
use spanfuzz_ir::{Operation, Sequence, Step, StepId};
use spanfuzz_protocols::{
    Error, Failure, LocalFuture, Protocol, ProtocolClient, ProtocolId, ProtocolInfo, ProtocolKind, Protocols,
    Request, RequestView, Response, Scheme, Tag, Target, Tls, Value,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

const LINE: ProtocolId =
    ProtocolId::Custom(ProtocolInfo::new("line", "SAY", ProtocolKind::Rpc, RequestView::Parts));

struct Line;

impl Protocol for Line {
    fn id(&self) -> ProtocolId {
        LINE
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("line", 7000)] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(LineClient { target, timeout })
    }
}

struct LineClient {
    target: Target,
    timeout: Duration,
}

impl ProtocolClient for LineClient {
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(async { self.target.connect(&[], self.timeout).await.map(drop) })
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        _: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(async move {
            let mut stream = BufReader::new(self.target.connect(&[], self.timeout).await?);
            let [_, (_, baggage)] = tag.headers();
            let line = format!("{} {baggage}\n", request.path().escape_ascii());
            let mut reply = String::new();
            let exchange = async {
                stream.write_all(line.as_bytes()).await?;
                stream.read_line(&mut reply).await
            };
            match tokio::time::timeout(self.timeout, exchange).await {
                Ok(Ok(1..)) => Ok(Response { status: 200, body: reply.into(), ..Response::default() }),
                Ok(_) => Err(Failure::Dropped),
                Err(_) => Err(Failure::TimedOut),
            }
        })
    }
}

/// Starts a service that echoes one line on each connection, and returns its URL.
async fn echo_service() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("line://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut stream = BufReader::new(stream);
            let mut line = String::new();
            stream.read_line(&mut line).await.unwrap();
            stream.write_all(line.as_bytes()).await.unwrap();
        }
    });
    url
}

fn with_line() -> Protocols {
    let mut protocols = Protocols::default();
    protocols.register(Line);
    protocols
}

#[test]
fn the_executor_sends_a_step_through_a_registered_protocol() {
    let step = Step {
        id: StepId(0),
        protocol: LINE,
        operation: Operation::new("SAY", "/hello"),
        request: Value::map([("method", Value::text("SAY")), ("path", Value::text("/hello"))]),
        recorded_status: 0,
    };
    let run = Runtime::new().unwrap().block_on(async {
        let protocols = with_line();
        let target = protocols.target(&echo_service().await, &Tls::default()).unwrap();
        let mut setup = Setup { protocols, timeout: Duration::from_secs(60), ..Setup::new(target) };
        setup.safety.disposable = true;
        Executor::unbounded(&setup).await.unwrap().execute(&Sequence { steps: vec![step] }).await
    });
    let exchange = &run.exchanges[0];
    assert!(exchange.outcome_text(100).starts_with("200 /hello spanfuzz="), "{exchange:?}");
    assert_eq!(LINE.show(&exchange.request), "SAY /hello\n\n");
}

#[test]
fn a_scheme_is_known_only_to_the_registry_that_has_its_protocol() {
    let target = with_line().target("line://service", &Tls::default()).unwrap();
    assert_eq!((target.protocol(), target.port()), (LINE, 7000));

    let built_in = Protocols::default();
    assert!(built_in.target("line://service", &Tls::default()).is_err());
    assert!(built_in.client(&target, Duration::MAX).is_err());
}
