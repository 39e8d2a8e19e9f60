//! The logged-in user, whom a campaign must never delete, rename or lock out.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::name::{is_among, squashed};
use spanfuzz_ir::{Codec, Text, Value};

use crate::candidate;
use crate::names::{KeyClass, Name};

/// In a collection with one of these nouns, a bare number may be the user's ID.
const PEOPLE: &str = "account admin collaborator member person principal profil user";
const MAX_VALUES: usize = 16;

/// The values that identify the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// Each pair is the name of a field and the value that was seen in it.
    pub(crate) values: Vec<(Text, Text)>,
}

impl User {
    /// Returns whether a field of a login request holds the user's name rather than a secret.
    pub fn is_login_field(name: &str) -> bool {
        is_among(squashed(name.as_bytes()), "email login name user userid username")
    }

    pub fn values(&self) -> impl Iterator<Item = &Text> {
        self.values.iter().map(|(_, value)| value)
    }

    /// Returns whether the value was added.
    pub(crate) fn add(&mut self, field: Text, value: Text) -> bool {
        let is_known = self.values.iter().any(|(name, known)| *name == field && *known == value);
        if is_known || value.is_empty() || self.values.len() >= MAX_VALUES {
            return false;
        }
        self.values.push((field, value));
        true
    }

    /// Returns the identifying fields of a response that describes the caller.
    pub(crate) fn fields_in(response: &Response) -> Vec<(Text, Text)> {
        let is_own = |it: &candidate::Candidate| {
            let is_about_user = it.name.nouns.iter().chain(&it.containers).all(|noun| is_among(noun, PEOPLE));
            matches!(it.name.class(), Some(KeyClass::Id | KeyClass::Name)) && is_about_user && !it.is_listed
        };
        let candidates = candidate::in_response(response).into_iter().filter(|it| !it.is_part && is_own(it));
        candidates.map(|candidate| (candidate.field, candidate.value.to_text())).collect()
    }

    /// Returns the identifying fields in an `Authorization` header: the name in basic authentication, or the claims of
    /// a JWT.
    pub(crate) fn fields_in_authorization(header: &[u8]) -> Vec<(Text, Text)> {
        let token = header.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        if header.to_ascii_lowercase().starts_with(b"basic ") {
            let decoded =
                Codec::Base64 { url_safe: false, padded: true }.decode(token).map(|it| it.to_text());
            let name = decoded.as_ref().and_then(|pair| {
                let (name, password) = pair.split_at(pair.iter().position(|&byte| byte == b':')?);
                // Without a password, the name is an API key, and therefore a secret.
                (password.len() > 1).then_some(name)
            });
            return name.map(|name| ("username".into(), name.into())).into_iter().collect();
        }
        let jwt = Codec::Jwt.decode(token);
        let claims = jwt.as_ref().and_then(|jwt| jwt.field("claims"));
        let claim = |name: &str| Some((name.into(), claims?.field(name).map(Value::to_text)?));
        ["sub", "preferred_username", "email"].into_iter().filter_map(claim).collect()
    }

    /// Returns whether a value identifies the user. `noun` is the stem of the collection or the field that holds the
    /// value.
    pub fn is_named_by(&self, value: &[u8], noun: Option<&str>) -> bool {
        let value = value.trim_ascii();
        let is_person = noun.is_some_and(|noun| is_among(noun, PEOPLE));
        let is_alias =
            is_person && ["me", "self"].iter().any(|alias| value.eq_ignore_ascii_case(alias.as_bytes()));
        is_alias
            || self.values().any(|own| {
                if own.iter().all(u8::is_ascii_digit) {
                    is_person && leading_number(value) == leading_number(own)
                } else {
                    own.eq_ignore_ascii_case(value)
                }
            })
    }

    /// Returns whether a field of this name holds one of the user's names, so that a write to it may rename the user.
    pub fn is_name_field(&self, field: &[u8]) -> bool {
        let name = Name::new(field);
        name.class() == Some(KeyClass::Name)
            && self.values.iter().any(|(own, _)| Name::new(own).is_same(&name))
    }
}

/// Returns the number that a lenient service would parse from the start of a value.
fn leading_number(value: &[u8]) -> Option<u64> {
    let digits = value.strip_prefix(b"+").unwrap_or(value).split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
