//! The end of an output of any length, in bounded memory.

use std::collections::VecDeque;

/// Keeps the last `limit` bytes that it is given.
#[derive(Debug, Clone)]
pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        let bytes = VecDeque::new();
        Self { bytes, limit }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(chunk);
        self.bytes.drain(..self.bytes.len().saturating_sub(self.limit));
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }

    /// Lossy and trimmed.
    pub fn into_text(self) -> String {
        text(&self.into_bytes())
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}
