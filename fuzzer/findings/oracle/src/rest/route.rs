//! An operation such as `DELETE /orders/{id}`, as a method and the segments of a path.

use spanfuzz_ir::{ProtocolId, Step};

/// Stands for every parameter, since seeds of different origins name one parameter differently.
const PARAMETER: &str = "{}";

pub struct Route<'a> {
    pub method: &'a str,
    pub parts: Vec<&'a str>,
}

impl<'a> Route<'a> {
    /// Only HTTP says by its methods and paths what is done to which object.
    pub fn of(step: &'a Step) -> Option<Self> {
        let (method, path) = step.operation.split_once(" /").filter(|_| step.protocol == ProtocolId::Http)?;
        let parts = path.split_terminator('/').map(|part| if part.contains('{') { PARAMETER } else { part });
        Some(Self { method, parts: parts.collect() })
    }

    pub fn is_parameter(&self, at: usize) -> bool {
        self.parts.get(at) == Some(&PARAMETER)
    }

    /// The positions of the segments that name objects, the outermost first.
    pub fn parameters(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.parts.len()).filter(|&at| self.is_parameter(at))
    }

    /// The position of the last segment, if that names an object.
    pub fn object(&self) -> Option<usize> {
        self.parts.len().checked_sub(1).filter(|&last| self.is_parameter(last))
    }

    /// The kind of object that the segment at this position names, such as `/orders/{}`.
    pub fn resource(&self, at: usize) -> String {
        self.parts.iter().take(at + 1).flat_map(|part| ["/", part]).collect()
    }
}
