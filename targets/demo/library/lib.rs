//! A lending library with planted faults, which `../README.md` lists.
//!
//! It uses only the standard library, so that plain rustc can compile it.

mod books;
mod json;
mod loans;
mod register;
mod stacks;

use std::collections::HashSet;

use books::Book;
pub use json::Json;
use loans::Loan;
use register::Register;

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: Json,
    /// JSON, or the fields of a form.
    pub body: Json,
}

pub struct Reply {
    pub status: u16,
    pub body: Json,
}

impl Reply {
    pub fn error(status: u16, message: &str) -> Self {
        Self { status, body: Json::object([("error", message.into())]) }
    }
}

/// A status and a body, or a refusal.
type Outcome = Result<(u16, Json), Reply>;

#[derive(Default)]
pub struct Library {
    books: Register<Book>,
    barcodes: HashSet<String>,
    loans: Register<Loan>,
}

impl Library {
    pub fn handle(&mut self, request: &Request) -> Reply {
        let Request { method, path, query, body } = request;
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let outcome = match (method.as_str(), &segments[..]) {
            ("GET", ["books"]) => self.list_books(query),
            ("POST", ["books"]) => self.add_book(body),
            ("GET", ["books", id]) => self.show_book(id),
            ("PUT", ["books", id]) => self.change_book(id, body),
            ("DELETE", ["books", id]) => self.remove_book(id),
            ("POST", ["loans"]) => self.lend(body),
            ("POST", ["loans", id, "return"]) => self.take_back(id),
            ("POST", ["stacks", "locate"]) => stacks::locate(body),
            _ => Err(Reply::error(404, "no such route")),
        };
        outcome.map_or_else(|refusal| refusal, |(status, body)| Reply { status, body })
    }
}

fn require(condition: bool, rule: &str) -> Result<(), Reply> {
    if condition { Ok(()) } else { Err(Reply::error(400, rule)) }
}
