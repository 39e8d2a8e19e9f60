//! Runs Rhai scripts with limits on time and memory. Scripts cannot access files or the network.

use std::cell::Cell;
use std::io::{self, Write};
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use rhai::{AST, Dynamic, Engine, EvalAltResult, Map, Scope};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Step, Text};

use super::dynamic::{from_bytes, to_bytes};
use super::functions::{self, Skip};
use super::stopwatch::Stopwatch;
use crate::Error;
use crate::place::Place;
use crate::secrets::Secrets;

const MAX_OPERATIONS: u64 = 100_000;

/// One operation on a long string can be slow, so CPU time is limited too.
const MAX_TIME: Duration = Duration::from_secs(1);

/// The maximum size of a blob, and of all the text in one value.
const MAX_BYTES: usize = 4 << 20;

const MAX_MAP_ENTRIES: usize = 100_000;
const MAX_VARIABLES: usize = 64;
const MAX_CALL_DEPTH: usize = 16;

pub struct Interpreter {
    engine: Engine,
    stopwatch: Rc<Cell<Stopwatch>>,
    secrets: Rc<Secrets>,
}

impl Interpreter {
    pub fn new(secrets: &Rc<Secrets>) -> Self {
        let mut engine = Engine::new();
        functions::register(&mut engine, secrets);
        let stopwatch = Rc::new(Cell::new(Stopwatch::start()));
        let clock = stopwatch.clone();
        let known = secrets.clone();
        engine
            .set_strict_variables(true)
            .set_max_operations(MAX_OPERATIONS)
            .set_max_string_size(MAX_BYTES)
            .set_max_array_size(MAX_BYTES)
            .set_max_map_size(MAX_MAP_ENTRIES)
            .set_max_variables(MAX_VARIABLES)
            .set_max_call_levels(MAX_CALL_DEPTH)
            .set_max_expr_depths(64, 32)
            .disable_symbol("eval")
            .on_progress(move |_| clock.get().has_used(MAX_TIME).then_some(Dynamic::UNIT))
            .on_print(move |text| drop(writeln!(io::stderr(), "{}", known.excerpt(text.as_bytes()))))
            .on_debug(|_, _, _| {});
        Self { engine, stopwatch, secrets: secrets.clone() }
    }
}

pub struct Script {
    interpreter: Rc<Interpreter>,
    place: String,
    tree: AST,
}

impl Script {
    pub fn new(
        interpreter: Rc<Interpreter>,
        place: String,
        text: &str,
        has_response: bool,
    ) -> Result<Self, Error> {
        let mut scope = Scope::new();
        scope.push("ctx", ()).push("operation", ()).push("request", ());
        if has_response {
            scope.push("response", ());
        }
        let tree = interpreter
            .engine
            .compile_with_scope(&scope, text)
            .map_err(|error| Error::config(&place, error))?;
        Ok(Self { interpreter, place, tree })
    }

    pub fn before(&self, saved: &mut Map, step: &Step, request: &mut Request) -> Result<(), Error> {
        let mut scope = self.run(saved, step, request, None)?;
        let edited =
            scope.remove("request").ok_or_else(|| self.failure(step, "`request` is no longer a map"))?;
        write_back(&edited, request).map_err(|why| self.failure(step, &why))
    }

    pub fn after(
        &self,
        saved: &mut Map,
        step: &Step,
        request: &Request,
        response: &Response,
    ) -> Result<(), Error> {
        self.run(saved, step, request, Some(response)).map(drop)
    }

    fn run(
        &self,
        saved: &mut Map,
        step: &Step,
        request: &Request,
        response: Option<&Response>,
    ) -> Result<Scope<'static>, Error> {
        let mut scope = Scope::new();
        scope.push("ctx", mem::take(saved)).push("operation", step.operation.to_string());
        scope.push("request", request_map(request));
        if let Some(response) = response {
            scope.push("response", response_map(response));
        }
        self.interpreter.stopwatch.set(Stopwatch::start());
        let outcome = self.interpreter.engine.run_ast_with_scope(&mut scope, &self.tree);
        *saved = scope.remove("ctx").unwrap_or_default();
        outcome.map(|()| scope).map_err(|error| match error.unwrap_inner() {
            EvalAltResult::ErrorTerminated(reason, _) if reason.is::<Skip>() => Error::Skipped,
            EvalAltResult::ErrorTerminated(..) | EvalAltResult::ErrorTooManyOperations(_) => self.failure(
                step,
                &format!("the script exceeded the limit of {MAX_OPERATIONS} operations or {MAX_TIME:?}"),
            ),
            _ => self.failure(step, &error.to_string()),
        })
    }

    fn failure(&self, step: &Step, why: &str) -> Error {
        let [operation, why] =
            [&*step.operation, why].map(|text| self.interpreter.secrets.excerpt(text.as_bytes()));
        Error::Script { place: self.place.clone(), operation, why }
    }
}

fn request_map(request: &Request) -> Map {
    let parts = [
        ("method", from_bytes(&request.method)),
        ("path", from_bytes(request.path())),
        ("query", from_bytes(request.query())),
        ("headers", header_map(&request.headers).into()),
        ("body", from_bytes(request.body.as_deref().unwrap_or_default())),
    ];
    parts.into_iter().map(|(name, part)| (name.into(), part)).collect()
}

fn response_map(response: &Response) -> Map {
    let parts = [
        ("status", i64::from(response.status).into()),
        ("headers", header_map(&response.headers).into()),
        ("body", from_bytes(&response.body)),
    ];
    parts.into_iter().map(|(name, part)| (name.into(), part)).collect()
}

/// Converts headers to a map with lower-case names. If a header repeats, the script sees its first value.
fn header_map(headers: &[(Text, Text)]) -> Map {
    headers.iter().rev().map(|(name, value)| (header_key(name).into(), from_bytes(value))).collect()
}

fn header_key(name: &Text) -> String {
    name.to_string().to_ascii_lowercase()
}

/// Applies the script's changes. Everything else keeps its bytes, its order and its duplicates.
fn write_back(edited: &Map, request: &mut Request) -> Result<(), String> {
    let part = |name: &str| edited.get(name).map(to_bytes).unwrap_or_default();
    request.method = part("method").into();
    let (path, query, body) = (part("path"), part("query"), part("body"));
    if path != request.path() || query != request.query() {
        request.target = if query.is_empty() { path } else { [path, query].join(&b'?') };
    }
    if request.body.is_some() || !body.is_empty() {
        request.body = Some(body);
    }

    let headers = edited
        .get("headers")
        .and_then(Dynamic::read_lock::<Map>)
        .ok_or("`request.headers` is no longer a map")?;
    let given = header_map(&request.headers);
    request.headers.retain(|(name, _)| headers.get(&*header_key(name)).is_some_and(|value| !value.is_unit()));
    for (name, value) in headers.iter().filter(|(_, value)| !value.is_unit()) {
        let value = to_bytes(value);
        if given.get(name).is_none_or(|old| to_bytes(old) != value) {
            if let Some(why) = Place::Header(name.as_str().into()).why_unwritable() {
                return Err(format!("the script cannot set `{name}`: {why}"));
            }
            request.set_header(name.as_str().into(), value.into());
        }
    }
    Ok(())
}
