//! Asks a gRPC server for its schema, with the credentials that its calls will carry.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{ProtocolId, Sequence, Step, StepId, Value};
use spanfuzz_session::{Context, Session};
use spanfuzz_transport::Target;

use crate::{Error, Setup};

const PATH: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

pub async fn reflect(setup: &Setup, target: &Target) -> Result<Vec<Sequence>, Error> {
    let config = spanfuzz_session::Config { rules: Vec::new(), ..setup.session.clone() };
    let session = Session::new(&config, setup.target.url(), setup.target.tls().clone())?;
    session.log_in().await?;
    let tree = Value::map([("method", Value::text("GRPC")), ("path", Value::text(PATH))]);
    let mut request = Request::from_tree(&tree);
    let step = Step {
        id: StepId(0),
        protocol: ProtocolId::Grpc,
        operation: format!("GRPC {PATH}").into(),
        request: tree,
        recorded_status: 0,
    };
    session.before(&mut Context::default(), &step, &mut request).await?;
    Ok(spanfuzz_grpc::seeds_by_reflection(target, &request.headers, setup.timeout).await?)
}
