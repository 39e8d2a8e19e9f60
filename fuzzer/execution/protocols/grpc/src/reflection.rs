//! Fetches a server's descriptors through its reflection service.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use spanfuzz_ir::Text;
use spanfuzz_ir::protobuf as wire;
use spanfuzz_protobuf::{Method, Methods, Schema, Status, frame};
use spanfuzz_transport::Target;

use crate::connection::{Call, Channel, End};
use crate::metadata::Metadata;

/// The two versions differ only in their names.
const PATHS: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

/// Field numbers in a reflection request, and in its response.
const FILE_BY_NAME: u32 = 3;
const FILE_BY_SYMBOL: u32 = 4;
const LIST_SERVICES: u32 = 7;
const FILES: u32 = 4;
const SERVICES: u32 = 6;

/// Limits on the depth of imports, and on the names and the response bytes of each round.
const MAX_ROUNDS: usize = 16;
const MAX_NAMES: usize = 1024;
const MAX_BYTES: usize = 32 << 20;

/// Why a server's schema could not be fetched.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] spanfuzz_transport::Error),
    #[error(
        "cannot get the schema of {url}: {why}\n\
         Pass its .proto files or a descriptor set. `spanfuzz proto extract` finds one in an executable or a jar."
    )]
    Reflection { url: String, why: String },
}

impl Error {
    /// Returns true if the service is at fault, and false if the user's settings are.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Target(error) if error.is_unreachable())
    }
}

/// Returns the server's usable methods, or an error if it has none.
pub async fn reflect_methods(
    target: &Target,
    headers: &[(Text, Text)],
    timeout: Duration,
) -> Result<Vec<Method>, Error> {
    let Methods { usable, skipped, .. } = reflect(target, headers, timeout).await?.methods();
    if usable.is_empty() {
        let why =
            skipped.first().map_or("it lists no service".into(), |(path, why)| format!("{path}: {why}"));
        return Err(Error::Reflection { url: target.to_string(), why });
    }
    Ok(usable)
}

/// Returns the schema of the services that a server lists. `headers` are sent as metadata.
pub async fn reflect(target: &Target, headers: &[(Text, Text)], timeout: Duration) -> Result<Schema, Error> {
    let channel = Channel::new(target.clone(), timeout);
    channel.reach().await?;
    let [new, old] = PATHS.map(|path| Server { channel: &channel, path, headers });
    let described = match new.describe().await {
        Err(why) => old.describe().await.map_err(|_| why),
        described => described,
    };
    described.map_err(|why| Error::Reflection { url: target.to_string(), why })
}

struct Server<'a> {
    channel: &'a Channel,
    path: &'a str,
    headers: &'a [(Text, Text)],
}

impl Server<'_> {
    async fn describe(&self) -> Result<Schema, String> {
        let listed = self.query(LIST_SERVICES, &BTreeSet::from(["*".into()]), SERVICES).await?;
        let names = listed.iter().flat_map(|service| parts(service, 1));
        let services: BTreeSet<String> = names.map(|name| name.to_string()).collect();
        let mut schema = Schema::default();
        let mut seen = HashSet::new();
        let mut request_field = FILE_BY_SYMBOL;
        let mut wanted = services.clone();
        for _ in 0..MAX_ROUNDS {
            let files = self.query(request_field, &wanted, FILES).await?;
            // A server may include a file's imports. Any that it leaves out are requested in the next round.
            let mut imports = BTreeSet::new();
            let mut received = HashSet::new();
            for file in files.iter().filter(|&bytes| received.insert(bytes)) {
                let file = FileDescriptorProto::decode(&**file).map_err(|error| error.to_string())?;
                seen.insert(file.name().to_owned());
                imports.extend(file.dependency.iter().cloned());
                schema.add(file)?;
            }
            imports.retain(|import| seen.insert(import.clone()));
            if imports.is_empty() {
                break;
            }
            request_field = FILE_BY_NAME;
            wanted = imports;
        }
        schema.retain_services(|name| services.contains(name));
        Ok(schema)
    }

    /// Sends one request for each name, and returns the items of the responses. Error responses are skipped.
    async fn query(
        &self,
        request_field: u32,
        names: &BTreeSet<String>,
        response_field: u32,
    ) -> Result<Vec<Text>, String> {
        let mut items = Vec::new();
        // Each name gets its own call, since some servers end the stream at the first unknown name.
        for name in names.iter().take(MAX_NAMES) {
            let (mut request, mut frames) = (Vec::new(), Vec::new());
            wire::write_sized(request_field, name.as_bytes(), &mut request);
            frame::write(&request, false, &mut frames);
            let lists = parts(&self.call(frames).await?, response_field).into_iter();
            items.extend(lists.flat_map(|list| parts(&list, 1)));
            if items.iter().map(|item| item.len()).sum::<usize>() > MAX_BYTES {
                return Err(too_large());
            }
        }
        Ok(items)
    }

    /// Returns the single response message, which is empty if the name is unknown.
    async fn call(&self, frames: Vec<u8>) -> Result<Text, String> {
        let call = Call {
            path: self.path.as_bytes(),
            metadata: Metadata::new(self.headers, &[]).map,
            frames: frames.into(),
            wait: self.channel.timeout,
            max_bytes: MAX_BYTES,
        };
        let reply = self.channel.call(&call).await.map_err(|failure| failure.to_string())?;
        match (reply.grpc_status(), reply.end) {
            (Some(Status { http: 200 | 404, .. }), _) => {
                Ok(frame::messages(&reply.frames).next().unwrap_or_default())
            }
            (Some(Status { http: 405, .. }), _) => Err("it has no reflection service".into()),
            (Some(Status { name, message, .. }), _) => {
                Err(format!("reflection failed with {name}, {message:?}"))
            }
            (None, End::TooLong) => Err(too_large()),
            (None, End::TimedOut) => Err("reflection timed out".into()),
            (None, _) => Err("its response to reflection is not gRPC".into()),
        }
    }
}

fn too_large() -> String {
    format!("its descriptors are larger than the limit of {} MiB", MAX_BYTES >> 20)
}

/// Returns the contents of a message's fields that have this number.
fn parts(message: &[u8], number: u32) -> Vec<Text> {
    let fields = wire::fields(message).unwrap_or_default().into_iter();
    fields.filter(|field| field.number == number).map(|field| field.content.into()).collect()
}
