//! Asks a gRPC server for its schema, with the credentials that its calls will carry.

use spanfuzz_ir::{Operation, ProtocolId, Sequence};
use spanfuzz_transport::Target;

use crate::error::Error;
use crate::setup::Setup;
use crate::standalone;

const PATH: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

pub async fn reflect(setup: &Setup, target: &Target) -> Result<Vec<Sequence>, Error> {
    let session = standalone::session(&setup.session, &setup.target)?;
    session.log_in().await?;
    let step = standalone::step(ProtocolId::Grpc, Operation::new("GRPC", PATH), PATH);
    let request = standalone::with_credentials(&session, &step).await?;
    Ok(spanfuzz_proto::seeds(&spanfuzz_grpc::reflect_methods(target, &request.headers, setup.timeout).await?))
}
