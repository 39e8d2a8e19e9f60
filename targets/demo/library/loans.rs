//! The lending desk.

use crate::{Json, Library, Outcome, Reply, require};

pub struct Loan {
    book: String,
}

impl Library {
    pub(crate) fn lend(&mut self, form: &Json) -> Outcome {
        let (book_id, reader, days) = (form.text("book")?, form.text("reader")?, form.count_or("days", 14)?);
        require(!reader.is_empty(), "reader must not be empty")?;
        require((1..=90).contains(&days), "days must be 1 to 90")?;
        let fee = Json::Integer(daily_fee(form.text("plan")?)? * days as i64);
        let book = self.book(book_id)?;
        if book.lent >= book.copies {
            return Err(Reply::error(422, "every copy is out"));
        }
        book.lent += 1;
        let (id, _) = self.loans.add("ln", Loan { book: book_id.to_owned() });
        Ok((201, Json::object([("id", Json::Text(id)), ("reader", reader.into()), ("fee", fee)])))
    }

    pub(crate) fn take_back(&mut self, id: &str) -> Outcome {
        let loan = self.loans.remove(id).ok_or_else(|| Reply::error(404, "no such loan"))?;
        // Planted: a book can be removed while it is out.
        let book = self.books.get(&loan.book).ok_or_else(|| Reply::error(500, "the loan's book is gone"))?;
        book.lent -= 1;
        Ok((200, Json::object([("returned", book.title.as_str().into())])))
    }
}

/// In cents.
fn daily_fee(plan: &str) -> Result<i64, Reply> {
    match plan {
        "standard" => Ok(10),
        "student" => Ok(5),
        // Planted: a plan that was withdrawn, but not everywhere.
        "founders-club" => Err(Reply::error(500, "the tariff of this plan is missing")),
        _ => Err(Reply::error(400, "no such plan")),
    }
}
