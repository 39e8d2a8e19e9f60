//! What is changed in each library that is hooked. `scripts/check-versions` verifies the versions.

mod input;

pub struct Recipe {
    pub library: &'static str,
    /// The text of the module `spanfuzz` that is added to the library.
    pub module: &'static str,
    pub hooks: &'static [Hook],
}

pub struct Hook {
    /// What the agent cannot report if the edits do not apply.
    pub purpose: &'static str,
    /// The first version that is hooked. Earlier versions have a different design.
    pub oldest: [u32; 3],
    /// The hook is only added if all of these apply.
    pub edits: &'static [Edit],
}

/// A file, and texts to replace in it. Versions differ, so one of them is enough.
/// In a replacement, `…` stands for the text that it replaces.
pub type Edit = (&'static str, &'static [(&'static str, &'static str)]);

/// The files that a recipe's module may declare as its own modules.
pub const SHARED: [(&str, &str); 7] = [
    ("branch.rs", include_str!("../../grafts/branch.rs")),
    ("call.rs", include_str!("../../grafts/call.rs")),
    ("headers.rs", include_str!("../../grafts/headers.rs")),
    ("http_headers.rs", include_str!("../../grafts/http_headers.rs")),
    ("http_server.rs", include_str!("../../grafts/http_server.rs")),
    ("require.rs", include_str!("../../grafts/require.rs")),
    ("served.rs", include_str!("../../grafts/served.rs")),
];

const ERROR_STATUS: &str = include_str!("../../grafts/error_status.rs");

pub const RECIPES: [Recipe; 16] = [
    Recipe {
        library: "tokio",
        module: include_str!("../../grafts/tokio.rs"),
        hooks: &[TASKS, ACCEPT, MPSC, BROADCAST],
    },
    Recipe {
        library: "futures_util",
        module: include_str!("../../grafts/futures_util.rs"),
        hooks: &[UNORDERED],
    },
    Recipe {
        library: "hyper",
        module: include_str!("../../grafts/hyper.rs"),
        hooks: &[HYPER_SERVER, HYPER_BODY],
    },
    Recipe {
        library: "hyper_util",
        module: include_str!("../../grafts/hyper_util.rs"),
        hooks: &[HYPER_CLIENT],
    },
    Recipe { library: "tonic", module: include_str!("../../grafts/tonic.rs"), hooks: &[TONIC] },
    Recipe {
        library: "actix_web",
        module: include_str!("../../grafts/actix_web.rs"),
        hooks: &[ACTIX_SERVER],
    },
    Recipe { library: "actix_http", module: ERROR_STATUS, hooks: &[ACTIX_STATUS] },
    Recipe { library: "http", module: ERROR_STATUS, hooks: &[HTTP_STATUS] },
    Recipe { library: "axum_core", module: ERROR_STATUS, hooks: &[AXUM_STATUS] },
    Recipe {
        library: "sqlx_postgres",
        module: include_str!("../../grafts/sqlx_postgres.rs"),
        hooks: &[SQLX],
    },
    Recipe { library: "rumqttc", module: include_str!("../../grafts/rumqttc.rs"), hooks: &[RUMQTTC] },
    Recipe {
        library: "tracing_core",
        module: include_str!("../../grafts/tracing_core.rs"),
        hooks: &[TRACING],
    },
    Recipe { library: "log", module: include_str!("../../grafts/log.rs"), hooks: &[LOG] },
    Recipe { library: "regex", module: include_str!("../../grafts/regex.rs"), hooks: &[input::REGEX] },
    Recipe { library: "chrono", module: include_str!("../../grafts/chrono.rs"), hooks: &[input::CHRONO] },
    Recipe {
        library: "validator",
        module: include_str!("../../grafts/validator.rs"),
        hooks: &[input::VALIDATOR],
    },
];

const TASKS: Hook = Hook {
    purpose: "spawned tasks",
    oldest: [0, 0, 0],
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
};

const ACCEPT: Hook = Hook {
    purpose: "loops that accept connections",
    oldest: [1, 0, 0],
    edits: &[("src/net/tcp/listener.rs", &[("Ok((stream, addr))", "{ crate::spanfuzz::accepted(); … }")])],
};

const CHAN: &str = "src/sync/mpsc/chan.rs";
const JOINED: &[(&str, &str)] = &[("maybe_done($e)", "maybe_done($crate::spanfuzz::joined($e))")];

/// Without the edits of the macros, one branch's work would count toward another branch's item.
const MPSC: Hook = Hook {
    purpose: "mpsc channels",
    oldest: [1, 39, 0],
    edits: &[
        (CHAN, &[("list::Tx<T>", "list::Tx<crate::spanfuzz::Sent<T>>")]),
        (CHAN, &[("list::Rx<T>", "list::Rx<crate::spanfuzz::Sent<T>>")]),
        (CHAN, &[("tx_count: AtomicUsize,", "… usage: crate::spanfuzz::Usage,")]),
        (CHAN, &[("tx_count: AtomicUsize::new(1),", "… usage: Default::default(),")]),
        (CHAN, &[("self.tx.push(value);", "self.tx.push(crate::spanfuzz::Sent::new(value, &self.usage));")]),
        (CHAN, &[("macro_rules! try_recv {", "crate::spanfuzz::wait(&self.inner.usage); …")]),
        (
            CHAN,
            &[(
                "Ready(Some(value));",
                "Ready(Some(value.take(&self.inner.usage, crate::spanfuzz::address(self))));",
            )],
        ),
        (
            CHAN,
            &[(
                "return Ok(value);",
                "return Ok(value.take(&self.inner.usage, crate::spanfuzz::address(self)));",
            )],
        ),
        (CHAN, &[("buffer.push(value);", "buffer.push(value.into_batch());")]),
        ("src/sync/mutex.rs", &[("async fn acquire(&self) {", "… crate::spanfuzz::lock(self);")]),
        (
            "src/macros/select.rs",
            &[("$crate::macros::support::IntoFuture::into_future(", "$crate::spanfuzz::selected(")],
        ),
        ("src/macros/join.rs", JOINED),
        ("src/macros/try_join.rs", JOINED),
    ],
};

const RING: &str = "src/sync/broadcast.rs";

const STORE_SENDER: &str = "… slot.sender = crate::spanfuzz::Sender::current(&self.shared.usage);";

const BROADCAST: Hook = Hook {
    purpose: "broadcast channels",
    oldest: [1, 45, 0],
    edits: &[
        (RING, &[("struct Slot<T> {", "… sender: crate::spanfuzz::Sender,")]),
        (RING, &[("Mutex::new(Slot {", "… sender: crate::spanfuzz::Sender::NONE,")]),
        (RING, &[("struct Shared<T> {", "… usage: crate::spanfuzz::Usage,")]),
        (RING, &[("Arc::new(Shared {", "… usage: Default::default(),")]),
        (RING, &[("slot.val = Some(value);", STORE_SENDER), ("slot.val.replace(value);", STORE_SENDER)]),
        (
            RING,
            &[
                ("self.slot.val = None;", "… self.slot.sender = crate::spanfuzz::Sender::NONE;"),
                ("slot.val.take()", "slot.sender = crate::spanfuzz::Sender::NONE; …"),
            ],
        ),
        (RING, &[("struct RecvGuard<'a, T> {", "… usage: &'a crate::spanfuzz::Usage,")]),
        (RING, &[("Ok(RecvGuard {", "… usage: &self.shared.usage,")]),
        (
            RING,
            &[(
                "let idx = (self.next & self.shared.mask as u64)",
                "crate::spanfuzz::wait(&self.shared.usage); …",
            )],
        ),
        (
            RING,
            &[
                ("self.slot.val.clone()", "self.slot.sender.take(self.usage, 0); …"),
                (
                    "self.slot.as_ref().unwrap().val.clone()",
                    "self.slot.as_ref().unwrap().sender.take(self.usage, 0); …",
                ),
            ],
        ),
    ],
};

const SET: &str = "src/stream/futures_unordered/mod.rs";

const UNORDERED: Hook = Hook {
    purpose: "concurrent processing of channel items",
    oldest: [0, 3, 0],
    edits: &[
        (
            "src/stream/futures_unordered/task.rs",
            &[(
                "pub(super) future: UnsafeCell<Option<Fut>>,",
                "… pub(super) branch: UnsafeCell<crate::spanfuzz::Branch>,",
            )],
        ),
        (
            SET,
            &[(
                "future: UnsafeCell::new(None),",
                "… branch: UnsafeCell::new(crate::spanfuzz::Branch::EMPTY),",
            )],
        ),
        (
            SET,
            &[(
                "future: UnsafeCell::new(Some(future)),",
                "… branch: UnsafeCell::new(crate::spanfuzz::Branch::new(None)),",
            )],
        ),
        (SET, &[("*task.future.get() = None;", "… *task.branch.get() = crate::spanfuzz::Branch::EMPTY;")]),
        (SET, &[("future.poll(&mut cx)", "unsafe { &mut *task.branch.get() }.poll(None, || …)")]),
    ],
};

const DISPATCH: &str = "src/proto/h1/dispatch.rs";
const H2_SERVER: &str = "src/proto/h2/server.rs";

const HYPER_SERVER: Hook = Hook {
    purpose: "requests",
    oldest: [1, 0, 0],
    edits: &[
        (DISPATCH, &[("Option<S::Future>", "Option<crate::spanfuzz::ServerFuture<S::Future>>")]),
        (DISPATCH, &[("type PollBody = Bs;", "type PollBody = crate::spanfuzz::ServerBody<Bs>;")]),
        (DISPATCH, &[("self.service.call(req)", "crate::spanfuzz::serve(req, |req| …)")]),
        (
            "src/server/conn/http1.rs",
            &[(
                "Server<S, IncomingBody>,\n    B,",
                "Server<S, IncomingBody>,\n    crate::spanfuzz::ServerBody<B>,",
            )],
        ),
        (H2_SERVER, &[("fut: F,", "fut: crate::spanfuzz::ServerFuture<F>,")]),
        (H2_SERVER, &[("PipeToSendStream<B>", "PipeToSendStream<crate::spanfuzz::ServerBody<B>>")]),
        (H2_SERVER, &[("service.call(req)", "crate::spanfuzz::serve(req, |req| …)")]),
    ],
};

const ACTIX_SERVER: Hook = Hook {
    purpose: "requests",
    oldest: [4, 0, 0],
    edits: &[("src/server.rs", &[("map_config(fac,", "map_config(crate::spanfuzz::serve(fac),")])],
};

const ACTIX_STATUS: Hook = Hook {
    purpose: "error sites",
    oldest: [3, 0, 0],
    edits: &[(
        "src/responses/head.rs",
        &[("RESPONSE_POOL.with(|p| p.get_message(status))", "crate::spanfuzz::see(status.as_u16()); …")],
    )],
};

const EXECUTOR: &str = "src/connection/executor.rs";

const SQLX: Hook = Hook {
    purpose: "SQL statements",
    oldest: [0, 7, 0],
    edits: &[
        (
            EXECUTOR,
            &[
                (
                    "let sql = logger.sql().as_str();",
                    "… let mut watched = crate::spanfuzz::Statement::start(sql, &arguments);",
                ),
                (
                    "let mut logger = QueryLogger::new(query,",
                    "let mut watched = crate::spanfuzz::Statement::start(query, &arguments); …",
                ),
            ],
        ),
        (EXECUTOR, &[("r#yield!(Either::Right(row));", "watched.row(&row); …")]),
        (EXECUTOR, &[("r#yield!(Either::Left(", "watched.has_succeeded = true; …")]),
    ],
};

const INCOMING: &str = "src/body/incoming.rs";
const CHANNEL: &str = "src/transport/channel/mod.rs";
const INTO_RESPONSE: &str = "src/response/into_response.rs";
const STATUS: &str = "src/status.rs";

const HYPER_BODY: Hook = Hook {
    purpose: "request bodies",
    oldest: [1, 0, 0],
    edits: &[
        (INCOMING, &[("pub struct Incoming {", "… pub(crate) is_served: bool,")]),
        (INCOMING, &[("Incoming { kind }", "Incoming { kind, is_served: false }")]),
        (INCOMING, &[("Frame<Self::Data>, Self::Error>>> {", "… let is_served = self.is_served;")]),
        (INCOMING, &[("Frame::data(chunk)", "crate::spanfuzz::data(is_served, chunk)")]),
        (INCOMING, &[("Frame::data(bytes)", "crate::spanfuzz::data(is_served, bytes)")]),
        (DISPATCH, &[("= Request::new(body);", "= Request::new(crate::spanfuzz::served(body));")]),
        (
            H2_SERVER,
            &[("IncomingBody::h2(stream, content_length.into(), ping)", "crate::spanfuzz::served(…)")],
        ),
    ],
};

const HYPER_CLIENT: Hook = Hook {
    purpose: "outgoing calls",
    oldest: [0, 0, 0],
    edits: &[(
        "src/client/legacy/client.rs",
        &[("self.clone().send_request(req, pool_key)", "crate::spanfuzz::call(req, |req| …)")],
    )],
};

const TONIC: Hook = Hook {
    purpose: "outgoing calls and error sites",
    oldest: [0, 12, 0],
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
};

const HTTP_STATUS: Hook = Hook {
    purpose: "error sites",
    oldest: [1, 0, 0],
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
};

const AXUM_STATUS: Hook = Hook {
    purpose: "error sites",
    oldest: [0, 4, 0],
    edits: &[
        (INTO_RESPONSE, &[("*res.status_mut() = self;", "… crate::spanfuzz::see(self.as_u16());")]),
        (INTO_RESPONSE, &[("*res.status_mut() = self.0;", "… crate::spanfuzz::see(res.status().as_u16());")]),
    ],
};

const RUMQTTC: Hook = Hook {
    purpose: "published messages",
    oldest: [0, 21, 0],
    edits: &[(
        "src/v5/mqttbytes/v5/publish.rs",
        &[(
            "Bytes::copy_from_slice(topic.into().as_bytes());",
            "… let properties = crate::spanfuzz::tag(&topic, properties);",
        )],
    )],
};

const TRACING: Hook = Hook {
    purpose: "error logs",
    oldest: [0, 0, 0],
    edits: &[("src/event.rs", &[("current.event(&event);", "crate::spanfuzz::see(&event); …")])],
};

const LOG: Hook = Hook {
    purpose: "error logs",
    oldest: [0, 0, 0],
    edits: &[(
        "src/__private_api.rs",
        &[(".log(&builder.build());", ".log(crate::spanfuzz::see(&builder.build()));")],
    )],
};
