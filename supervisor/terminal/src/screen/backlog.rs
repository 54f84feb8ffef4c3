//! Plain lines wait here until something depends on the screen. Those that would have scrolled out of the scrollback
//! by then are never drawn, and in a flood that is nearly all.

use avt::ansi::{ElScope, Function};
use maia_api::terminal::Size;

use super::cells::MOST_ROWS;
use super::style::Style;

/// Enough to replace all of the screen and the scrollback.
const KEPT_LINES: usize = MOST_ROWS + Size::MOST.rows as usize;
const MOST_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// So many bytes.
    Print(u32),
    Tab,
    Return,
    Feed,
    EraseRest,
}

#[derive(Default)]
pub(super) struct Backlog {
    text: String,
    steps: Vec<(Step, Style)>,
    /// Where in each of those a line ends, with the cursor in the first column.
    ends: Vec<(usize, usize)>,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&self.steps[..]) > MOST_BYTES
    }

    pub(super) fn lines(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn print(&mut self, text: &str, style: Style) {
        self.text.push_str(text);
        self.steps.push((Step::Print(text.len() as u32), style));
    }

    /// Whether it can wait.
    #[inline]
    pub(super) fn add(&mut self, function: &Function, style: Style) -> bool {
        let step = match function {
            Function::Ht => Step::Tab,
            Function::Cr => Step::Return,
            Function::Lf => Step::Feed,
            Function::El(ElScope::ToRight) => Step::EraseRest,
            _ => return false,
        };
        let is_end = step == Step::Feed && self.steps.last().is_some_and(|(last, _)| *last == Step::Return);
        self.steps.push((step, style));
        self.ends.extend(is_end.then_some((self.text.len(), self.steps.len())));
        if self.ends.len() > 3 * KEPT_LINES {
            self.drop_oldest();
        }
        true
    }

    /// The first line stays, because it finishes the one that is on the screen.
    fn drop_oldest(&mut self) {
        let last_dropped = self.ends.len() - KEPT_LINES - 1;
        let (from, to) = (self.ends[0], self.ends[last_dropped]);
        self.text.drain(from.0..to.0);
        self.steps.drain(from.1..to.1);
        self.ends.drain(1..=last_dropped);
        self.ends[1..].iter_mut().for_each(|end| *end = (end.0 - (to.0 - from.0), end.1 - (to.1 - from.1)));
    }

    pub(super) fn functions(&mut self) -> impl Iterator<Item = (Function<'_>, Style)> {
        if self.ends.len() > KEPT_LINES + 1 {
            self.drop_oldest();
        }
        let mut rest = &*self.text;
        self.steps.iter().map(move |&(step, style)| {
            let function = match step {
                Step::Print(length) => {
                    let (text, after) = rest.split_at(length as usize);
                    rest = after;
                    Function::Print(text.into())
                }
                Step::Tab => Function::Ht,
                Step::Return => Function::Cr,
                Step::Feed => Function::Lf,
                Step::EraseRest => Function::El(ElScope::ToRight),
            };
            (function, style)
        })
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.steps.clear();
        self.ends.clear();
    }
}
