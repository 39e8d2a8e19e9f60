//! A tonic server, and an HTTP front whose `/METHOD/WORDS` calls it with each word as a message.
//!
//! The server answers each word with itself, and ends the call at a number, with that as its code.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::{Path, State};
use axum::http::{self, uri::PathAndQuery};
use bytes::{Buf, BufMut};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};

type Answer<T> = Pin<Box<dyn Future<Output = Result<Response<T>, Status>> + Send>>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let back = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = Channel::from_shared(format!("http://{}", back.local_addr()?))?;
    let server = Server::builder().add_service(Words);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(back)));
    // The request that opens a connection may wait for it until its linger time ends.
    let channel = endpoint.connect().await?;

    let routes = axum::Router::new().route("/{method}/{words}", axum::routing::get(front));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.with_state(channel)).await?)
}

async fn front(State(channel): State<Channel>, Path((method, words)): Path<(String, String)>) {
    let closed = || Channel::from_static("http://127.0.0.1:0").connect_lazy();
    let mut client = tonic::client::Grpc::new(if method == "Closed" { closed() } else { channel });
    let path = PathAndQuery::try_from(format!("/test.Words/{method}")).unwrap();
    client.ready().await.unwrap();
    if method == "Many" {
        let words = stream::iter(words.split(',').map(String::from).collect::<Vec<_>>());
        let answers = client.streaming(Request::new(words), path, Text).await.unwrap();
        answers.into_inner().count().await;
    } else {
        let _ = client.unary(Request::new(words), path, Text).await;
    }
}

async fn answer(word: String) -> Result<String, Status> {
    tokio::task::yield_now().await;
    match word.parse() {
        Ok(code) => Err(Status::new(tonic::Code::from_i32(code), "as asked")),
        Err(_) => Ok(word),
    }
}

#[derive(Clone)]
struct Words;

impl tonic::server::NamedService for Words {
    const NAME: &str = "test.Words";
}

impl tonic::server::UnaryService<String> for Text {
    type Response = String;
    type Future = Answer<String>;

    fn call(&mut self, request: Request<String>) -> Self::Future {
        Box::pin(async { answer(request.into_inner()).await.map(Response::new) })
    }
}

impl tonic::server::StreamingService<String> for Text {
    type Response = String;
    type ResponseStream = BoxStream<'static, Result<String, Status>>;
    type Future = Answer<Self::ResponseStream>;

    fn call(&mut self, request: Request<Streaming<String>>) -> Self::Future {
        Box::pin(async { Ok(Response::new(request.into_inner().and_then(answer).boxed())) })
    }
}

impl tower_service::Service<http::Request<Body>> for Words {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        Box::pin(async {
            let mut server = tonic::server::Grpc::new(Text);
            let is_stream = request.uri().path().ends_with("Many");
            Ok(if is_stream {
                server.streaming(Text, request).await
            } else {
                server.unary(Text, request).await
            })
        })
    }
}

/// Messages that are plain text, so that there is no code to generate.
struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<String>, Status> {
        Ok(Some(String::from_utf8_lossy(&from.copy_to_bytes(from.remaining())).into()))
    }
}
