//! The last part of a growing text, in blocks that are compressed when there is time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::Read;

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};

const BLOCK_BYTES: usize = 32 << 10;
/// Less is not worth a block of its own.
const LEAST_PACKED_BYTES: usize = 8 << 10;
const SHORT_BLOCKS: usize = 8;

pub(crate) struct Ring {
    blocks: VecDeque<Block>,
    /// After the blocks.
    open: String,
    /// Where the first block begins, in all that was ever pushed.
    first: u64,
    /// Where `open` does.
    sealed: u64,
    /// In the blocks.
    newlines: usize,
    most_lines: usize,
    pub(crate) most_bytes: usize,
}

struct Block {
    content: Content,
    length: usize,
    newlines: usize,
}

enum Content {
    Plain(String),
    Packed(Box<[u8]>),
}

impl Block {
    fn text(&self) -> Cow<'_, str> {
        match &self.content {
            Content::Plain(text) => text.into(),
            Content::Packed(bytes) => {
                let mut text = String::with_capacity(self.length);
                DeflateDecoder::new(&bytes[..]).read_to_string(&mut text).expect("it was packed here");
                text.into()
            }
        }
    }
}

fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

impl Ring {
    pub(crate) fn new(most_lines: usize, most_bytes: usize) -> Self {
        let (blocks, open, first, sealed, newlines) = Default::default();
        Self { blocks, open, first, sealed, newlines, most_lines, most_bytes }
    }

    #[inline]
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.open);
        if self.open.len() >= BLOCK_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        let (length, newlines) = (self.open.len(), count_newlines(&self.open));
        self.blocks.push_back(Block { content: Content::Plain(self.open.as_str().into()), length, newlines });
        self.open.clear();
        (self.sealed, self.newlines) = (self.sealed + length as u64, self.newlines + newlines);
        self.trim();
    }

    /// Drops each block that lies wholly before what is kept.
    pub(crate) fn trim(&mut self) {
        while let Some(&Block { length, newlines, .. }) = self.blocks.front()
            && (self.newlines - newlines > self.most_lines
                || self.end() - self.first - length as u64 > self.most_bytes as u64)
        {
            (self.first, self.newlines) = (self.first + length as u64, self.newlines - newlines);
            self.blocks.pop_front();
        }
    }

    /// One block. Returns whether there was any left to pack.
    pub(crate) fn pack(&mut self) -> bool {
        if self.open.len() >= LEAST_PACKED_BYTES {
            self.seal();
        }
        self.open.shrink_to_fit();
        // For a long history the time counts, and for a short one only the size.
        let level = if self.blocks.len() > SHORT_BLOCKS { 1 } else { 6 };
        let Some(block) = self.blocks.iter_mut().rfind(|it| matches!(it.content, Content::Plain(_))) else {
            return false;
        };
        let mut packed = Vec::new();
        DeflateEncoder::new(block.text().as_bytes(), Compression::new(level))
            .read_to_end(&mut packed)
            .expect("it reads from memory");
        block.content = Content::Packed(packed[..].into());
        true
    }

    pub(crate) fn end(&self) -> u64 {
        self.sealed + self.open.len() as u64
    }

    /// Where the text that is kept begins. That is where a line does, unless one is very long.
    pub(crate) fn start(&self) -> u64 {
        self.start_of_last(self.most_lines)
    }

    /// Where the last `lines` whole lines begin, or as many of them as are kept.
    pub(crate) fn start_of_last(&self, lines: usize) -> u64 {
        let least = self.end().saturating_sub(self.most_bytes as u64).max(self.first);
        let mut start = self.after_newline(lines.min(self.most_lines)).unwrap_or(0);
        if start < least {
            let from = self.boundary(least);
            start = from + self.read(from, BLOCK_BYTES).find('\n').map_or(0, |at| at as u64 + 1);
        }
        start
    }

    /// The place after the newline that has `later` more after it.
    fn after_newline(&self, mut later: usize) -> Option<u64> {
        let find = |text: &str, later| {
            memchr::memrchr_iter(b'\n', text.as_bytes()).nth(later).map(|at| at as u64 + 1)
        };
        if let Some(at) = find(&self.open, later) {
            return Some(self.sealed + at);
        }
        later -= count_newlines(&self.open);
        let mut start = self.sealed;
        for block in self.blocks.iter().rev() {
            start -= block.length as u64;
            match later.checked_sub(block.newlines) {
                Some(left) => later = left,
                None => return Some(start + find(&block.text(), later)?),
            }
        }
        None
    }

    pub(crate) fn begins_line(&self, offset: u64) -> bool {
        offset == 0 || (offset > self.first && self.read(offset - 1, 1) == "\n")
    }

    /// From the part that holds `from`, each with its offset.
    fn parts(&self, from: u64) -> impl Iterator<Item = (u64, Cow<'_, str>)> {
        let starts = self.blocks.iter().scan(self.first, |next, block| {
            Some((std::mem::replace(next, *next + block.length as u64), block))
        });
        let blocks = starts.filter(move |(start, block)| start + block.length as u64 > from);
        let blocks = (from < self.sealed).then_some(blocks).into_iter().flatten();
        blocks.map(|(start, block)| (start, block.text())).chain([(self.sealed, self.open.as_str().into())])
    }

    /// The first place at or after `offset` where a character begins.
    pub(crate) fn boundary(&self, offset: u64) -> u64 {
        let (start, text) = self.parts(offset).next().expect("the open part is always there");
        start + text.ceil_char_boundary(offset.saturating_sub(start) as usize) as u64
    }

    /// Whole characters, and at most `most` bytes of them.
    pub(crate) fn read(&self, from: u64, most: usize) -> String {
        let mut read = String::new();
        for (start, text) in self.parts(from) {
            let text = &text[text.ceil_char_boundary(from.saturating_sub(start) as usize)..];
            let length = text.floor_char_boundary(most - read.len());
            read.push_str(&text[..length]);
            if length < text.len() {
                break;
            }
        }
        read
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(40))]
        #[test]
        fn it_keeps_the_last_lines_within_the_bytes(
            pushes in prop::collection::vec(("[aé漢]{0,30}\n?", 1..900usize, any::<bool>()), 0..20),
            most_lines in 1..3000usize,
            most_bytes in 1..200_000usize,
        ) {
            let (mut ring, mut whole) = (Ring::new(most_lines, most_bytes), String::new());
            for (text, times, is_packed) in pushes {
                (0..times).for_each(|_| ring.push(|out| out.push_str(&text)));
                whole += &text.repeat(times);
                while is_packed && ring.pack() {}
            }
            let (start, kept) = (ring.start() as usize, ring.read(ring.start(), usize::MAX));
            prop_assert_eq!(&kept, &whole[start..]);
            prop_assert!(kept.len() <= most_bytes && count_newlines(&kept) <= most_lines);
            let is_full = count_newlines(&kept) == most_lines || kept.len() + BLOCK_BYTES + 4 > most_bytes;
            prop_assert!(start == 0 || is_full);
            prop_assert!(ring.end() - ring.first <= (most_bytes + 2 * BLOCK_BYTES + 200) as u64);
        }
    }
}
