//! The paths that a watched command could not have, kept for its caller until it ends.

use maia_api::exec::Event;
use maia_plan::watched::Miss;

const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Misses {
    paths: Vec<Miss>,
    bytes: usize,
}

impl Misses {
    pub(crate) fn note(&mut self, miss: Miss) {
        self.bytes += size_of::<Miss>() + miss.path.len();
        self.paths.extend((self.bytes <= MOST_BYTES).then_some(miss));
    }

    pub(crate) fn into_event(self) -> Option<Event> {
        (self.bytes > 0).then_some(Event::Missed { paths: self.paths, is_cut_short: self.bytes > MOST_BYTES })
    }
}
