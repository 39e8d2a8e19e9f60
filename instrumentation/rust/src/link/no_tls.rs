//! Replaces `tls.rs` when no TLS feature is enabled. Loading an identity always fails, so no session can exist.

use std::io::{self, BufRead};
use std::net::TcpStream;

pub enum Identity {}

pub enum Session {}

impl Identity {
    pub fn load(_: &str, _: &str) -> Result<Self, String> {
        Err("SPANFUZZ_TLS_CERT is set, but this build has no TLS; add spanfuzz-agent with the feature `tls`, as docs/rust.md shows"
            .into())
    }

    pub fn accept(&self, _: &mut impl BufRead, _: &TcpStream) -> io::Result<Session> {
        match *self {}
    }
}

impl Session {
    pub fn read(&self, _: &mut impl BufRead, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }

    pub fn send(&self, _: &[u8], _: &TcpStream) -> io::Result<()> {
        match *self {}
    }
}
