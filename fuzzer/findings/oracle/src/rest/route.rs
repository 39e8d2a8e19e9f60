//! An operation such as `DELETE /orders/{id}`, as a method and the segments of a path.

use spanfuzz_ir::{ProtocolId, Step};

/// Replaces the name of every parameter, because seeds from different sources name one parameter differently.
const PARAMETER: &str = "{}";

pub struct Route<'a> {
    pub method: &'a str,
    pub parts: Vec<&'a str>,
}

impl<'a> Route<'a> {
    /// Returns `None` for other protocols than HTTP, whose methods and paths do not say what is done to which object.
    pub fn of(step: &'a Step) -> Option<Self> {
        if step.protocol != ProtocolId::Http {
            return None;
        }
        let (method, path) = (step.operation.method(), step.operation.path().strip_prefix('/')?);
        let parts = path.split_terminator('/').map(|part| if part.contains('{') { PARAMETER } else { part });
        Some(Self { method, parts: parts.collect() })
    }

    pub fn is_parameter(&self, at: usize) -> bool {
        self.parts.get(at) == Some(&PARAMETER)
    }

    /// Returns the positions of the segments that name objects, outermost first.
    pub fn parameters(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.parts.len()).filter(|&at| self.is_parameter(at))
    }

    /// Returns the position of the last segment, if it names an object.
    pub fn object(&self) -> Option<usize> {
        self.parts.len().checked_sub(1).filter(|&last| self.is_parameter(last))
    }

    /// Returns the route up to the segment at this position, such as `/orders/{}`.
    pub fn resource(&self, at: usize) -> String {
        self.parts.iter().take(at + 1).flat_map(|part| ["/", part]).collect()
    }
}
