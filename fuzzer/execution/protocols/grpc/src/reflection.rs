//! Asks a server for its descriptors.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use spanfuzz_ir::Text;
use spanfuzz_transport::Target;

use crate::client::{Call, Channel, End, Metadata};
use crate::message::wire;
use crate::{Error, Schema, Status, frame};

/// The two versions differ only in their names.
const PATHS: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

/// The fields of a request that ask, and of a response that answer.
const FILE_BY_NAME: u32 = 3;
const FILE_BY_SYMBOL: u32 = 4;
const LIST_SERVICES: u32 = 7;
const FILES: u32 = 4;
const SERVICES: u32 = 6;

/// Imports are followed this deep. A round asks for this many names, and its answers may be this large.
const MAX_ROUNDS: usize = 16;
const MAX_NAMES: usize = 1024;
const MAX_BYTES: usize = 32 << 20;

/// The schema of the services that a server lists. `headers` go along as metadata.
pub async fn reflect(target: &Target, headers: &[(Text, Text)], patience: Duration) -> Result<Schema, Error> {
    let channel = Channel::new(target.clone(), patience);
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
        let listed = self.ask(LIST_SERVICES, &BTreeSet::from(["*".into()]), SERVICES).await?;
        let names = listed.iter().flat_map(|service| parts(service, 1));
        let services: BTreeSet<String> = names.map(|name| name.to_string()).collect();
        let (mut schema, mut seen) = (Schema::default(), HashSet::new());
        let (mut question, mut wanted) = (FILE_BY_SYMBOL, services.clone());
        for _ in 0..MAX_ROUNDS {
            let files = self.ask(question, &wanted, FILES).await?;
            // A server sends a file's imports along, or leaves them to be asked for.
            let (mut imports, mut given) = (BTreeSet::new(), HashSet::new());
            for file in files.iter().filter(|&bytes| given.insert(bytes)) {
                let file = FileDescriptorProto::decode(&**file).map_err(|error| error.to_string())?;
                seen.insert(file.name().to_owned());
                imports.extend(file.dependency.iter().cloned());
                schema.add(file)?;
            }
            imports.retain(|import| seen.insert(import.clone()));
            if imports.is_empty() {
                break;
            }
            (question, wanted) = (FILE_BY_NAME, imports);
        }
        schema.retain_services(|name| services.contains(name));
        Ok(schema)
    }

    /// Asks one question of each name. Gives the items of the answers, and passes over those that are errors.
    async fn ask(&self, question: u32, names: &BTreeSet<String>, answer: u32) -> Result<Vec<Text>, String> {
        let mut items = Vec::new();
        // One call a name, since some servers end the stream at the first name that they do not know.
        for name in names.iter().take(MAX_NAMES) {
            let (mut request, mut frames) = (Vec::new(), Vec::new());
            wire::write_sized(question, name.as_bytes(), &mut request);
            frame::write(&request, false, &mut frames);
            let lists = parts(&self.call(frames).await?, answer).into_iter();
            items.extend(lists.flat_map(|list| parts(&list, 1)));
            if items.iter().map(|item| item.len()).sum::<usize>() > MAX_BYTES {
                return Err(too_large());
            }
        }
        Ok(items)
    }

    /// The one message that answers a question. It is empty if the name is unknown.
    async fn call(&self, frames: Vec<u8>) -> Result<Text, String> {
        let call = Call {
            path: self.path.as_bytes(),
            metadata: Metadata::new(self.headers, &[]).map,
            frames: frames.into(),
            wait: self.channel.patience,
            max_bytes: MAX_BYTES,
        };
        let answer = self.channel.call(&call).await.map_err(|failure| failure.to_string())?;
        match (answer.grpc_status(), answer.end) {
            (Some(Status { http: 200 | 404, .. }), _) => {
                Ok(frame::messages(&answer.frames).next().unwrap_or_default())
            }
            (Some(Status { http: 405, .. }), _) => Err("it has no reflection service".into()),
            (Some(Status { name, message, .. }), _) => {
                Err(format!("reflection answered {name}, {message:?}"))
            }
            (None, End::TooLong) => Err(too_large()),
            (None, End::Late) => Err("reflection gave no answer in time".into()),
            (None, _) => Err("its answer to reflection is not gRPC".into()),
        }
    }
}

fn too_large() -> String {
    format!("its descriptors are larger than the limit of {} MiB", MAX_BYTES >> 20)
}

/// The contents of a message's fields with this number.
fn parts(message: &[u8], number: u32) -> Vec<Text> {
    let fields = wire::fields(message).unwrap_or_default().into_iter();
    fields.filter(|field| field.number == number).map(|field| field.content.into()).collect()
}
