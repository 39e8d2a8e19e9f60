//! The catalogue.

use crate::{Json, Library, Outcome, Reply, require};

#[derive(Clone)]
pub struct Book {
    pub title: String,
    /// No two books share one.
    barcode: String,
    tags: Vec<Json>,
    pub copies: u32,
    pub lent: u32,
}

impl Book {
    fn to_json(&self, id: &str) -> Json {
        Json::object([
            ("id", id.into()),
            ("title", self.title.as_str().into()),
            ("barcode", self.barcode.as_str().into()),
            ("tags", Json::List(self.tags.clone())),
            ("copies", Json::Integer(self.copies.into())),
            // Planted: the copies can be cut to fewer than are out.
            ("available", Json::Integer((self.copies - self.lent).into())),
        ])
    }
}

impl Library {
    pub(crate) fn book(&mut self, id: &str) -> Result<&mut Book, Reply> {
        self.books.get(id).ok_or_else(|| Reply::error(404, "no such book"))
    }

    pub(crate) fn list_books(&self, query: &Json) -> Outcome {
        let (page, per_page) = (query.count_or("page", 1)?, query.count_or("per_page", 10)?);
        require((1..=1000).contains(&page), "page must be 1 to 1000")?;
        require(per_page <= 50, "per_page must be at most 50")?;
        // Planted: nothing keeps per_page from being 0.
        let pages = self.books.len().div_ceil(per_page);
        let ids = self.books.newest_first().skip((page - 1) * per_page).take(per_page);
        let ids = Json::List(ids.cloned().map(Json::Text).collect());
        Ok((200, Json::object([("books", ids), ("pages", Json::Integer(pages as i64))])))
    }

    pub(crate) fn add_book(&mut self, body: &Json) -> Outcome {
        let (title, copies, barcode) = (title(body)?, copies(body)?, body.text("barcode")?.to_owned());
        require(!barcode.is_empty(), "barcode must not be empty")?;
        // Planted: a tag is taken to be text.
        let lower_case = |tag: &Json| Json::Text(tag.as_text().expect("a tag is text").to_lowercase());
        let tags = body.list("tags")?.iter().map(lower_case).collect();
        if !self.barcodes.insert(barcode.clone()) {
            return Err(Reply::error(409, "a book has this barcode already"));
        }
        let (id, displaced) = self.books.add("bk", Book { title, barcode, tags, copies, lent: 0 });
        self.barcodes.remove(&displaced.map(|book| book.barcode).unwrap_or_default());
        Ok((201, self.book(&id)?.to_json(&id)))
    }

    pub(crate) fn show_book(&mut self, id: &str) -> Outcome {
        Ok((200, self.book(id)?.to_json(id)))
    }

    pub(crate) fn change_book(&mut self, id: &str, body: &Json) -> Outcome {
        let book = self.book(id)?;
        let changed = Book { title: title(body)?, copies: copies(body)?, ..book.clone() };
        let reply = changed.to_json(id);
        *book = changed;
        Ok((200, reply))
    }

    pub(crate) fn remove_book(&mut self, id: &str) -> Outcome {
        let barcode = self.book(id)?.barcode.clone();
        self.barcodes.remove(&barcode);
        self.books.remove(id);
        Ok((204, Json::Null))
    }
}

fn title(body: &Json) -> Result<String, Reply> {
    let title = body.text("title")?.trim();
    require(!title.is_empty(), "title must not be empty")?;
    Ok(title.to_owned())
}

fn copies(body: &Json) -> Result<u32, Reply> {
    let copies = body.integer("copies")?;
    require((0..=100).contains(&copies), "copies must be 0 to 100")?;
    Ok(copies as u32)
}
