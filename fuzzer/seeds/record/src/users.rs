//! Tells whose exchange this is, and whether that user is in the sample.
//!
//! A credential that an answer hands out belongs to the user who asked. That chain keeps a login, the requests
//! after it and its renewals together. Only salted hashes are kept, and the salt is never written.

use std::collections::HashMap;
use std::mem;

use ring::hmac;
use ring::rand::SystemRandom;
use spanfuzz_ir::Codec;

use crate::capture::Exchange;
use crate::mask::{Clue, Kind};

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

    pub fn identify(&mut self, exchange: &Exchange, sent: &[Clue], answered: &[Clue]) -> u64 {
        let hashes = |clues: &[Clue], kinds: &[Kind]| -> Vec<u64> {
            let of_kind = |&kind| clues.iter().filter(move |clue| clue.kind == kind);
            kinds.iter().flat_map(of_kind).map(|clue| self.hash(&clue.value)).collect()
        };
        // A key may be a whole application's, so it counts last.
        let proofs = [Kind::Bearer, Kind::Cookie, Kind::Key];
        let (presented, mut issued) = (hashes(sent, &proofs), hashes(answered, &proofs));
        issued.retain(|credential| !presented.contains(credential));
        // When an administrator makes an account, its name and password are not those of who asks.
        let has_password = sent.iter().any(|clue| clue.kind == Kind::Password);
        let is_login = has_password && (presented.is_empty() || !issued.is_empty());
        let names = if is_login { hashes(sent, &[Kind::Name]) } else { Vec::new() };

        // A browser has a cookie before it logs in, and what it did with that one belongs to the login.
        let chain = if names.is_empty() {
            presented.clone()
        } else {
            [hashes(sent, &[Kind::Cookie]), names.clone()].concat()
        };
        let known = chain.iter().find_map(|key| Some((*key, *self.recent.get(key).or(self.older.get(key))?)));
        let user = known.map(|(_, user)| user).or(names.first().copied()).or_else(|| self.subject(sent));
        let user =
            user.or(presented.first().or(issued.first()).copied()).unwrap_or_else(|| self.visitor(exchange));
        for key in issued.into_iter().chain(names).chain(known.map(|(key, _)| key)) {
            if self.recent.len() >= REMEMBERED {
                self.older = mem::take(&mut self.recent);
            }
            self.recent.insert(key, user);
        }
        user
    }

    /// Whom a JWT names. It outlasts renewals that happen elsewhere.
    fn subject(&self, sent: &[Clue]) -> Option<u64> {
        let mut tokens = sent.iter().filter_map(|clue| Codec::Jwt.infer(&clue.value));
        tokens.find_map(|token| Some(self.hash(&token.field("claims")?.field("sub")?.bytes())))
    }

    /// Someone with no credential: an address and a browser.
    fn visitor(&self, exchange: &Exchange) -> u64 {
        let header = |name| exchange.request.header(name).unwrap_or_default();
        let address =
            header("x-forwarded-for").split(|&byte| byte == b',').next().filter(|first| !first.is_empty());
        self.hash(&[address.unwrap_or(exchange.peer.to_string().as_bytes()), header("user-agent")].join(&0))
    }

    fn hash(&self, bytes: &[u8]) -> u64 {
        hmac::sign(&self.salt, bytes).as_ref().first_chunk().map_or(0, |&start| u64::from_be_bytes(start))
    }
}
