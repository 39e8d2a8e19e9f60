use std::cell::RefCell;

/// Messages for the user, kept until the executor's caller takes them.
#[derive(Default)]
pub struct Notices(RefCell<Vec<String>>);

impl Notices {
    pub fn push(&self, message: impl Into<String>) {
        self.0.borrow_mut().push(message.into());
    }

    /// Adds a message only if none is waiting. This is for a problem that may repeat with every request.
    pub fn push_if_empty(&self, message: std::fmt::Arguments) {
        if self.0.borrow().is_empty() {
            self.push(message.to_string());
        }
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}
