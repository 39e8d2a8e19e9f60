//! The result of an attempt to delete one of our objects.

use std::fmt;

use spanfuzz_api::request::tree_path_of_segment;
use spanfuzz_api::{OperationInfo, Segment};
use spanfuzz_ir::{Codec, Mark, Part, Step};
use spanfuzz_safety::TrackedObject;

/// An operation that has failed this often, and has never deleted anything, is not tried again.
const MAX_FAILURES: u32 = 16;

pub enum Deletion {
    /// A read has shown that it is gone.
    Done,
    /// It can still be read, but the delete has changed it.
    Marked,
    /// The service has accepted the delete, and nothing can show what that did.
    Unverified,
    /// It was not there. A wrong URL or login looks the same, so this counts only once another delete has worked.
    NotFound,
    Left(LeftBecause),
}

pub enum LeftBecause {
    /// The object at its key is not the one that we created.
    Foreign,
    /// It can be read, but nothing in it shows whose it is.
    Unproven,
    /// Its key redirects to this path, and nothing there shows whose that object is.
    Moved(String),
    /// Its key could be anybody's, and no request shows the object.
    Unreadable(String),
    /// The service has accepted the delete, and the object is still there.
    Ignored,
    Rejected(String),
    /// The request may succeed later.
    Postponed(String),
}

impl Deletion {
    /// Whether it shows that the URL and the login lead to our objects.
    pub fn has_reached_object(&self) -> bool {
        matches!(self, Self::Done | Self::Marked | Self::Unverified | Self::Left(LeftBecause::Ignored))
    }
}

impl fmt::Display for LeftBecause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
        match self {
            Self::Foreign => f.write_str("it differs from the object that the campaign created"),
            Self::Unproven => f.write_str("nothing proves that it is the campaign's"),
            Self::Moved(path) => {
                write!(f, "it redirects to {path}, and nothing proves that this is the campaign's")
            }
            Self::Unreadable(why) => {
                write!(
                    f,
                    "nothing proves that it is the campaign's, since it cannot be read: {}",
                    first_line(why)
                )
            }
            Self::Ignored => f.write_str("the service accepted the delete, but the object is still there"),
            Self::Rejected(why) | Self::Postponed(why) => f.write_str(&first_line(why)),
        }
    }
}

/// How the deletes of one operation have ended so far in a run.
#[derive(Clone, Copy, Default)]
pub struct DeletionHistory {
    pub has_deleted: bool,
    /// Whether it has ever succeeded without deleting the object.
    pub was_ignored: bool,
    /// Whether the last failure was for lack of a read, so that the delete itself may work.
    pub lacks_read: bool,
    pub failures: u32,
}

impl DeletionHistory {
    pub fn is_given_up(self) -> bool {
        !self.has_deleted && self.failures >= MAX_FAILURES
    }
}

/// The name of an object's deleting operation for the log. A guessed name may contain parts of a response.
pub(crate) fn logged_operation(object: &TrackedObject) -> &str {
    if object.is_guess { "DELETE on a guessed path" } else { &object.operation }
}

/// Splits a delete's path as a seed's is, so that its key can be told from its route.
pub(crate) fn with_segments(mut delete: Step) -> Step {
    if let Some(path) = Part::Path.edit(&mut delete.request)
        && let Some(segments) = Codec::Path.wrap(&path.bytes())
    {
        *path = segments;
    }
    for (index, segment) in OperationInfo::parse(&delete.operation).segments.iter().enumerate() {
        if let (Segment::Fixed(_), Some(position)) = (segment, tree_path_of_segment(&delete.request, index)) {
            delete.request.mark(&position, Mark::Rare);
        }
    }
    delete
}
