//! The location of a value in a request or in a response.
//!
//! Users read and write a place as an OpenAPI runtime expression, such as `$response.body#/owner/login`. The ending
//! `|-1` selects the last part between slashes, as in `$response.header.location|-1`.

use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use spanfuzz_ir::http::{header_hops, json_hops};
use spanfuzz_ir::{Codec, Hop, Part, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// The hops from the root of the response.
    Response(Vec<Hop>),
    /// The path variable, query parameter or body field of this name.
    Request(RequestPart, Text),
}

/// The parts of a request in which a binding can have a value. Unlike [`Part`], this type is stored in the model's
/// file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RequestPart {
    Path,
    Query,
    Body,
}

impl RequestPart {
    pub fn name(self) -> &'static str {
        Part::from(self).name()
    }
}

impl From<RequestPart> for Part {
    fn from(part: RequestPart) -> Self {
        match part {
            RequestPart::Path => Self::Path,
            RequestPart::Query => Self::Query,
            RequestPart::Body => Self::Body,
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "invalid place `{0}`: expected $response.body#/FIELD, $response.header.NAME, $request.body#/FIELD, \
     $request.path.NAME or $request.query.NAME"
)]
pub struct PlaceError(String);

/// Returns the hops from a text to one of its parts between slashes, counted from the end.
pub(crate) fn part_hops(is_url: bool, from_end: i32) -> Vec<Hop> {
    let mut hops = if is_url {
        vec![Hop::Decode(Codec::Url), Hop::Field("path".into()), Hop::Decode(Codec::Path)]
    } else {
        vec![Hop::Decode(Codec::Delimited { separator: b'/' })]
    };
    hops.push(Hop::Index(-from_end));
    hops
}

/// Splits a JSON pointer into its keys.
fn keys(pointer: &str) -> Option<Vec<String>> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return None;
    }
    Some(pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect())
}

fn parse(text: &str) -> Option<Place> {
    if let Some(request) = text.strip_prefix("$request.") {
        if let Some(pointer) = request.strip_prefix("body#") {
            return Some(Place::Request(RequestPart::Body, keys(pointer)?.pop()?.into()));
        }
        return match request.split_once('.')? {
            (_, "") => None,
            ("path", name) => Some(Place::Request(RequestPart::Path, name.into())),
            ("query", name) => Some(Place::Request(RequestPart::Query, name.into())),
            _ => None,
        };
    }

    let (whole, from_end) = match text.rsplit_once("|-") {
        Some((whole, number)) => (whole, Some(i32::from(number.parse::<NonZeroU8>().ok()?.get()))),
        None => (text, None),
    };
    let header = whole.strip_prefix("$response.header.").filter(|name| !name.is_empty());
    let mut hops = match header {
        Some(name) => header_hops(name),
        None if whole == "$response.body" => vec![Hop::Field("body".into())],
        None => {
            let mut hops = json_hops();
            for key in keys(whole.strip_prefix("$response.body#")?)? {
                hops.push(key.parse().map_or_else(|_| Hop::Field(key.into()), Hop::Index));
            }
            hops
        }
    };
    if let Some(from_end) = from_end {
        hops.extend(part_hops(header.is_some(), from_end));
    }
    Some(Place::Response(hops))
}

impl FromStr for Place {
    type Err = PlaceError;

    fn from_str(text: &str) -> Result<Self, PlaceError> {
        parse(text.trim()).ok_or_else(|| PlaceError(text.into()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |key: &Text| key.to_string().replace('~', "~0").replace('/', "~1");
        let hops = match self {
            Self::Request(RequestPart::Body, name) => return write!(f, "$request.body#/{}", escaped(name)),
            Self::Request(part, name) => return write!(f, "$request.{}.{name}", part.name()),
            Self::Response(hops) => hops,
        };
        let mut rest = match &hops[..] {
            [Hop::Field(part), Hop::Field(name), rest @ ..] if part == "headers" => {
                write!(f, "$response.header.{name}")?;
                rest
            }
            _ => {
                f.write_str("$response.body")?;
                hops.get(1..).unwrap_or_default()
            }
        };
        while let [hop, tail @ ..] = rest {
            if let [Hop::Decode(Codec::Url), _, Hop::Decode(Codec::Path), Hop::Index(index)]
            | [Hop::Decode(Codec::Delimited { separator: b'/' }), Hop::Index(index)] = rest
            {
                return write!(f, "|{index}");
            }
            match hop {
                Hop::Decode(_) => f.write_str("#")?,
                Hop::Field(key) => write!(f, "/{}", escaped(key))?,
                Hop::Index(index) => write!(f, "/{index}")?,
            }
            rest = tail;
        }
        Ok(())
    }
}
