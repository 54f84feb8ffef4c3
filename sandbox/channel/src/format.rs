//! How messages are spelled and told apart.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::invalid;

pub trait Format {
    fn encode(message: &impl Serialize) -> io::Result<Vec<u8>>;

    /// The length of the first message, if all of it is there. None ends in the first `searched` bytes.
    fn first_length(bytes: &[u8], searched: usize) -> Option<usize>;

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T>;
}

/// Between Maia's own processes: a length, then postcard.
pub enum Postcard {}

const LENGTH_BYTES: usize = size_of::<u32>();

impl Format for Postcard {
    fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
        let mut bytes = postcard::to_extend(message, vec![0; LENGTH_BYTES]).map_err(invalid)?;
        let length = u32::try_from(bytes.len() - LENGTH_BYTES).map_err(invalid)?;
        bytes[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        Ok(bytes)
    }

    fn first_length(bytes: &[u8], _: usize) -> Option<usize> {
        let length = LENGTH_BYTES + u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        (length <= bytes.len()).then_some(length)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        postcard::from_bytes(&bytes[LENGTH_BYTES..]).map_err(invalid)
    }
}

/// On the Node's socket: one JSON value on each line.
pub enum JsonLines {}

impl Format for JsonLines {
    fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(message)?;
        bytes.push(b'\n');
        Ok(bytes)
    }

    fn first_length(bytes: &[u8], searched: usize) -> Option<usize> {
        bytes[searched..].iter().position(|byte| *byte == b'\n').map(|end| searched + end + 1)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        serde_json::from_slice(bytes).map_err(invalid)
    }
}
