//! A Session's output file: a header, then a ring of the last bytes that it wrote. One keeper writes at a time,
//! and any number of readers need no lock.
//!
//! | Offset | Holds |
//! |---|---|
//! | 0 | The format's name and version, then the ring's capacity |
//! | 16 | How much was ever written, then its complement, by which a torn read shows |
//! | 32 | The last run's [`Status`], as JSON padded with spaces |
//! | 4096 | The ring. It is one chunk larger than its capacity, so a write under way touches nothing that is read |

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::visit::Finished;

/// The most in one write.
pub const CHUNK_BYTES: usize = 64 << 10;
const MAGIC: [u8; 8] = *b"maiaout1";
const WRITTEN_AT: u64 = 16;
const STATUS_AT: usize = 32;
const HEADER_BYTES: usize = 4096;
/// Of an error's message and of its next step, so that a status always fits.
const LONGEST_TEXT: usize = 500;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Written before that run's command can start.
    pub run: u32,
    pub finished: Option<Finished>,
}

pub struct OutputFile {
    file: File,
    capacity: u64,
}

/// Part of the output.
pub struct Excerpt {
    /// Later than what was asked for, if that is no longer kept.
    pub start: u64,
    pub bytes: Vec<u8>,
    pub written: u64,
}

impl OutputFile {
    /// Writes the whole header, so that a full disk later cannot keep the end from being recorded.
    pub fn create(file: File, capacity: u64) -> io::Result<Self> {
        let mut header = [MAGIC, capacity.to_le_bytes(), [0; 8], [!0; 8]].concat();
        header.extend(spell(&Status::default())?);
        file.write_all_at(&header, 0).map(|()| Self { file, capacity })
    }

    pub fn open(file: File) -> io::Result<Self> {
        match read_pair(&file, 0)? {
            [magic, capacity] if magic.to_le_bytes() == MAGIC && capacity <= u64::MAX / 2 => {
                Ok(Self { file, capacity })
            }
            _ => Err(damaged()),
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn written(&self) -> io::Result<u64> {
        for _ in 0..1000 {
            if let [written, complement] = read_pair(&self.file, WRITTEN_AT)?
                && written == !complement
            {
                return Ok(written);
            }
        }
        Err(damaged())
    }

    /// `written` is how much is there already. Returns the new amount.
    pub fn append(&self, written: u64, bytes: &[u8]) -> io::Result<u64> {
        assert!(bytes.len() <= CHUNK_BYTES);
        let (position, room) = self.place(written);
        let (first, wrapped) = bytes.split_at(bytes.len().min(room));
        self.file.write_all_at(first, position)?;
        self.file.write_all_at(wrapped, HEADER_BYTES as u64)?;
        let written = written + bytes.len() as u64;
        self.file.write_all_at([written, !written].map(u64::to_le_bytes).as_flattened(), WRITTEN_AT)?;
        Ok(written)
    }

    pub fn read(&self, from: u64, most: usize) -> io::Result<Excerpt> {
        let written = self.written()?;
        let start = from.clamp(written.saturating_sub(self.capacity), written);
        let mut bytes = vec![0; (written - start).min(most as u64) as usize];
        let (position, room) = self.place(start);
        let length = bytes.len().min(room);
        let (first, wrapped) = bytes.split_at_mut(length);
        self.file.read_exact_at(first, position)?;
        self.file.read_exact_at(wrapped, HEADER_BYTES as u64)?;
        // The writer may have come round meanwhile.
        let written = self.written()?;
        let overwritten = written.saturating_sub(self.capacity).saturating_sub(start).min(bytes.len() as u64);
        bytes.drain(..overwritten as usize);
        Ok(Excerpt { start: start + overwritten, bytes, written })
    }

    /// The position in the file of the byte at `offset`, and how many bytes fit before the ring wraps.
    fn place(&self, offset: u64) -> (u64, usize) {
        let ring = self.capacity + CHUNK_BYTES as u64;
        (HEADER_BYTES as u64 + offset % ring, (ring - offset % ring) as usize)
    }

    /// Only while no keeper has the file.
    pub fn status(&self) -> io::Result<Status> {
        let mut bytes = [0; HEADER_BYTES - STATUS_AT];
        self.file.read_exact_at(&mut bytes, STATUS_AT as u64)?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn set_status(&self, mut status: Status) -> io::Result<()> {
        if let Some(error) = status.finished.as_mut().and_then(|it| it.end.error.as_mut()) {
            for text in [&mut error.message, &mut error.next_step] {
                *text = text[..text.floor_char_boundary(LONGEST_TEXT)].replace(char::is_control, " ");
            }
        }
        let spelled = loop {
            match (spell(&status), status.finished.as_mut().map(|it| &mut it.denials)) {
                (Err(_), Some(denials)) if denials.reached.len() > denials.items.len() => {
                    denials.drop_last_reached()
                }
                (Err(_), Some(denials)) if !denials.items.is_empty() => denials.drop_oldest(),
                (spelled, _) => break spelled?,
            }
        };
        self.file.write_all_at(&spelled, STATUS_AT as u64)
    }
}

impl From<OutputFile> for OwnedFd {
    fn from(output: OutputFile) -> Self {
        output.file.into()
    }
}

fn spell(status: &Status) -> io::Result<Vec<u8>> {
    let mut bytes = vec![b' '; HEADER_BYTES - STATUS_AT];
    serde_json::to_writer(&mut bytes[..], status)?;
    Ok(bytes)
}

fn read_pair(file: &File, position: u64) -> io::Result<[u64; 2]> {
    let mut pair = [[0; 8]; 2];
    file.read_exact_at(pair.as_flattened_mut(), position)?;
    Ok(pair.map(u64::from_le_bytes))
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file is damaged, or of a newer version")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn byte_at(offset: u64) -> u8 {
        (offset % 251) as u8
    }

    fn append(output: &OutputFile, written: u64, length: usize) -> u64 {
        output.append(written, &Vec::from_iter((written..).take(length).map(byte_at))).unwrap()
    }

    fn is_true_to_its_offsets(excerpt: &Excerpt) -> bool {
        excerpt.bytes.iter().zip(excerpt.start..).all(|(byte, offset)| *byte == byte_at(offset))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(40))]
        #[test]
        fn the_last_bytes_are_kept(capacity in 1..200_000u64, lengths in prop::collection::vec(0..=CHUNK_BYTES, 0..12)) {
            let output = OutputFile::create(tempfile::tempfile().unwrap(), capacity).unwrap();
            let written = lengths.into_iter().fold(0, |written, length| append(&output, written, length));
            let excerpt = output.read(0, usize::MAX).unwrap();
            prop_assert_eq!((excerpt.start, excerpt.bytes.len() as u64), (written.saturating_sub(capacity), written.min(capacity)));
            prop_assert!(is_true_to_its_offsets(&excerpt));
        }
    }

    #[test]
    fn a_reader_that_is_overtaken_gets_a_gap_and_no_wrong_byte() {
        let output = OutputFile::create(tempfile::tempfile().unwrap(), 100_000).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..1000).fold(0, |written, _| append(&output, written, 50_000)));
            while !writer.is_finished() {
                assert!(is_true_to_its_offsets(&output.read(0, usize::MAX).unwrap()));
            }
        });
    }
}
