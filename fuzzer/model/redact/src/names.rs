//! What a name says about its value. A name only ever adds to what is hidden.

use spanfuzz_ir::credentials::{self, is_secret_field, looks_random};
use spanfuzz_ir::name::{is_among, squashed, words};

/// Abbreviations, which count only as the whole last word of a name.
const SENSITIVE_WORDS: &str = "aadhaar bsn cpf cvc cvv cvv2 dni iban nino pesel ssn";

const SENSITIVE_ENDINGS: &str = "bankaccountnumber cardnumber ccnumber creditcard deploykey driverslicense \
    encryptionkey licensekey nationalid nationalinsurancenumber passportno passportnumber signingkey \
    socialsecuritynumber taxid taxnumber";

/// The last words of environment variables that hold a secret, beside those of any credential.
const SECRET_VARIABLES: &str = "auth key keys pass pepper pw salt";

/// The kind of place that a named value has in a message. Each has its own customs for naming credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldKind {
    Header,
    Cookie,
    /// A parameter of a query or a form.
    Parameter,
    /// A segment of a path. Its name is the segment before it.
    Segment,
    Body,
}

impl FieldKind {
    pub fn is_credential(self, name: &[u8], value: &[u8]) -> bool {
        match self {
            Self::Header => credentials::is_secret_header(name),
            Self::Cookie => credentials::is_secret_cookie(name),
            Self::Parameter => credentials::is_secret_parameter(name, value),
            Self::Segment => looks_random(value) && is_secret_field(name),
            Self::Body => is_secret_field(name),
        }
    }
}

/// Whether a field holds private data that is not the caller's credential, such as `ssn` or a list of `api_keys`.
pub fn is_sensitive(name: &[u8], value: &[u8]) -> bool {
    let whole = squashed(name);
    let singular = whole.strip_suffix('s').unwrap_or(&whole);
    // `max_tokens` is a number, and `secrets` may be a list of names.
    let lists_credentials = singular != whole && is_secret_field(singular.as_bytes()) && looks_random(value);
    lists_credentials
        || SENSITIVE_ENDINGS.split(' ').any(|ending| singular.ends_with(ending))
        || words(name).last().is_some_and(|last| is_among(last, SENSITIVE_WORDS))
}

/// Whether a name in an error page or a log is followed by a secret.
pub fn is_secret_in_evidence(name: &[u8], value: &[u8]) -> bool {
    let is_variable = name.contains(&b'_') && !name.iter().any(u8::is_ascii_lowercase);
    credentials::is_secret_parameter(name, value)
        || is_sensitive(name, value)
        || squashed(name).ends_with("cookie")
        || (is_variable && words(name).last().is_some_and(|last| is_among(last, SECRET_VARIABLES)))
        || (name.contains(&b'-') && credentials::is_secret_header(name))
}
