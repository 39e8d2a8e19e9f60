//! Grafted into chrono: the agent sees each text that does not fit its layout, with the protocol's time in that layout.

mod require;

use core::fmt::{self, Display};

use crate::{ParseError, TimeZone, Utc};

struct Example<'a>(&'a str);

impl Display for Example<'_> {
    #[cfg(any(feature = "alloc", feature = "std"))]
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Utc.with_ymd_and_hms(2032, 11, 28, 22, 44, 55).unwrap().format(self.0).fmt(out)
    }

    #[cfg(not(any(feature = "alloc", feature = "std")))]
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Err(fmt::Error)
    }
}

pub(crate) fn failed(error: ParseError, text: &str, layout: &str) -> ParseError {
    require::require(require::EXAMPLE, &text, &Example(layout));
    error
}
