//! Decides which user an exchange belongs to, and whether that user is in the sample.
//!
//! A credential that a response issues belongs to the user who sent the request. This keeps a login, the requests
//! after it and its renewals together. Only salted hashes are kept, and the salt is never written.

use std::collections::HashMap;
use std::mem;

use ring::hmac;
use ring::rand::SystemRandom;
use spanfuzz_ir::Codec;

use crate::capture::Exchange;
use crate::mask::{Identifier, Kind};

/// At least this many of the latest credentials are remembered, and at most twice as many.
const REMEMBERED: usize = 500_000;

pub struct Users {
    salt: hmac::Key,
    sample: f64,
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
}

impl Users {
    pub fn new(sample: f64) -> Self {
        let salt =
            hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).expect("the system has randomness");
        Self { salt, sample, recent: HashMap::new(), older: HashMap::new() }
    }

    pub fn is_sampled(&self, user: u64) -> bool {
        user as f64 <= self.sample * u64::MAX as f64
    }

    pub fn identify(&mut self, exchange: &Exchange, sent: &[Identifier], received: &[Identifier]) -> u64 {
        let hashes = |identifiers: &[Identifier], kinds: &[Kind]| -> Vec<u64> {
            let of_kind = |&kind| identifiers.iter().filter(move |identifier| identifier.kind == kind);
            kinds.iter().flat_map(of_kind).map(|identifier| self.hash(&identifier.value)).collect()
        };
        // An API key may be shared by a whole application, so it is tried last.
        let credentials = [Kind::Bearer, Kind::Cookie, Kind::Key];
        let presented = hashes(sent, &credentials);
        let mut issued = hashes(received, &credentials);
        issued.retain(|credential| !presented.contains(credential));
        // When an administrator creates an account, the name and password in the request are not the administrator's.
        let has_password = sent.iter().any(|identifier| identifier.kind == Kind::Password);
        let is_login = has_password && (presented.is_empty() || !issued.is_empty());
        let names = if is_login { hashes(sent, &[Kind::Name]) } else { Vec::new() };

        // A browser has a cookie before it logs in, and its requests with that cookie belong to the same user.
        let chain = if names.is_empty() {
            presented.clone()
        } else {
            [hashes(sent, &[Kind::Cookie]), names.clone()].concat()
        };
        let known = chain.iter().find_map(|key| Some((*key, *self.recent.get(key).or(self.older.get(key))?)));
        let user = (known.map(|(_, user)| user))
            .or(names.first().copied())
            .or_else(|| self.jwt_subject(sent))
            .or(presented.first().or(issued.first()).copied())
            .unwrap_or_else(|| self.anonymous(exchange));
        for key in issued.into_iter().chain(names).chain(known.map(|(key, _)| key)) {
            if self.recent.len() >= REMEMBERED {
                self.older = mem::take(&mut self.recent);
            }
            self.recent.insert(key, user);
        }
        user
    }

    /// Identifies a user by the subject of a JWT, which stays the same across renewals that the recorder does not see.
    fn jwt_subject(&self, sent: &[Identifier]) -> Option<u64> {
        let mut tokens = sent.iter().filter_map(|identifier| Codec::Jwt.infer(&identifier.value));
        tokens.find_map(|token| Some(self.hash(&token.field("claims")?.field("sub")?.bytes())))
    }

    /// Identifies a user who has no credential by IP address and user agent.
    fn anonymous(&self, exchange: &Exchange) -> u64 {
        let header = |name| exchange.request.header(name).unwrap_or_default();
        let address =
            header("x-forwarded-for").split(|&byte| byte == b',').next().filter(|first| !first.is_empty());
        self.hash(&[address.unwrap_or(exchange.peer.to_string().as_bytes()), header("user-agent")].join(&0))
    }

    fn hash(&self, bytes: &[u8]) -> u64 {
        hmac::sign(&self.salt, bytes).as_ref().first_chunk().map_or(0, |&start| u64::from_be_bytes(start))
    }
}
