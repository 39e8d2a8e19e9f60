//! What is changed in each library that is hooked.

pub struct Recipe {
    pub library: &'static str,
    /// The first major and minor version that is hooked. Earlier versions have an entirely different design.
    pub oldest: [u32; 2],
    pub module: &'static str,
    /// The library is only hooked if all of these apply.
    pub edits: &'static [Edit],
    /// What the agent cannot report if the edits do not apply.
    pub purpose: &'static str,
}

/// A file, and texts to replace in it. Versions differ, so one of them is enough.
/// In a replacement, `…` stands for the text that it replaces.
pub type Edit = (&'static str, &'static [(&'static str, &'static str)]);

const INCOMING: &str = "src/body/incoming.rs";
const CHANNEL: &str = "src/transport/channel/mod.rs";
const INTO_RESPONSE: &str = "src/response/into_response.rs";
const STATUS: &str = "src/status.rs";

pub const RECIPES: [Recipe; 9] = [
    Recipe {
        library: "tokio",
        oldest: [0, 0],
        module: include_str!("../../grafts/tokio.rs"),
        edits: &[(
            "src/runtime/task/mod.rs",
            &[
                ("RawTask::new::<T, S>(task,", "RawTask::new::<_, S>(crate::spanfuzz::follow(task),"),
                (
                    "RawTask::new::<T, S>(\n            task,",
                    "RawTask::new::<_, S>(\ncrate::spanfuzz::follow(task),",
                ),
            ],
        )],
        purpose: "spawned tasks",
    },
    Recipe {
        library: "hyper",
        oldest: [1, 0],
        module: include_str!("../../grafts/hyper.rs"),
        edits: &[
            (INCOMING, &[("pub struct Incoming {", "… pub(crate) is_served: bool,")]),
            (INCOMING, &[("Incoming { kind }", "Incoming { kind, is_served: false }")]),
            (INCOMING, &[("Frame<Self::Data>, Self::Error>>> {", "… let is_served = self.is_served;")]),
            (INCOMING, &[("Frame::data(chunk)", "crate::spanfuzz::data(is_served, chunk)")]),
            (INCOMING, &[("Frame::data(bytes)", "crate::spanfuzz::data(is_served, bytes)")]),
            (
                "src/proto/h1/dispatch.rs",
                &[("= Request::new(body);", "= Request::new(crate::spanfuzz::served(body));")],
            ),
            (
                "src/proto/h2/server.rs",
                &[("IncomingBody::h2(stream, content_length.into(), ping)", "crate::spanfuzz::served(…)")],
            ),
        ],
        purpose: "request bodies",
    },
    Recipe {
        library: "hyper_util",
        oldest: [0, 0],
        module: include_str!("../../grafts/hyper_util.rs"),
        edits: &[(
            "src/client/legacy/client.rs",
            &[("self.clone().send_request(req, pool_key)", "crate::spanfuzz::call(req, |req| …)")],
        )],
        purpose: "outgoing calls",
    },
    Recipe {
        library: "tonic",
        oldest: [0, 12],
        module: include_str!("../../grafts/tonic.rs"),
        edits: &[
            (CHANNEL, &[("pub struct ResponseFuture {", "… call: crate::spanfuzz::Call,")]),
            (
                CHANNEL,
                &[(
                    "let inner = Service::call(",
                    "let (request, call) = crate::spanfuzz::Call::start(request); …",
                )],
            ),
            (CHANNEL, &[("ResponseFuture { inner }", "ResponseFuture { inner, call }")]),
            (
                CHANNEL,
                &[(
                    ".poll(cx)\n            .map_err(super::Error::from_source)",
                    "….map(|it| self.call.answer(it, Erased::new))",
                )],
            ),
            (
                CHANNEL,
                &[
                    ("impl Service<http::Request<Body>> for Channel", "type Erased = Body; …"),
                    ("impl Service<http::Request<BoxBody>> for Channel", "type Erased = BoxBody; …"),
                ],
            ),
            (
                STATUS,
                &[(
                    "fn new(code: Code, message: impl Into<String>) -> Status {",
                    "… crate::spanfuzz::see(code);",
                )],
            ),
            (STATUS, &[("metadata: MetadataMap,\n    ) -> Status {", "… crate::spanfuzz::see(code);")]),
        ],
        purpose: "outgoing calls and error sites",
    },
    Recipe {
        library: "http",
        oldest: [1, 0],
        module: include_str!("../../grafts/error_status.rs"),
        edits: &[(
            "src/response.rs",
            &[
                (
                    "head.status = status.try_into().map_err(Into::into)?;",
                    "… crate::spanfuzz::see(head.status.as_u16());",
                ),
                (
                    "head.status = TryFrom::try_from(status).map_err(Into::into)?;",
                    "… crate::spanfuzz::see(head.status.as_u16());",
                ),
            ],
        )],
        purpose: "error sites",
    },
    Recipe {
        library: "axum_core",
        oldest: [0, 4],
        module: include_str!("../../grafts/error_status.rs"),
        edits: &[
            (INTO_RESPONSE, &[("*res.status_mut() = self;", "… crate::spanfuzz::see(self.as_u16());")]),
            (
                INTO_RESPONSE,
                &[("*res.status_mut() = self.0;", "… crate::spanfuzz::see(res.status().as_u16());")],
            ),
        ],
        purpose: "error sites",
    },
    Recipe {
        library: "rumqttc",
        oldest: [0, 21],
        module: include_str!("../../grafts/rumqttc.rs"),
        edits: &[(
            "src/v5/mqttbytes/v5/publish.rs",
            &[(
                "Bytes::copy_from_slice(topic.into().as_bytes());",
                "… let properties = crate::spanfuzz::tag(&topic, properties);",
            )],
        )],
        purpose: "published messages",
    },
    Recipe {
        library: "tracing_core",
        oldest: [0, 0],
        module: include_str!("../../grafts/tracing_core.rs"),
        edits: &[("src/event.rs", &[("current.event(&event);", "crate::spanfuzz::see(&event); …")])],
        purpose: "error logs",
    },
    Recipe {
        library: "log",
        oldest: [0, 0],
        module: include_str!("../../grafts/log.rs"),
        edits: &[(
            "src/__private_api.rs",
            &[(".log(&builder.build());", ".log(crate::spanfuzz::see(&builder.build()));")],
        )],
        purpose: "error logs",
    },
];
