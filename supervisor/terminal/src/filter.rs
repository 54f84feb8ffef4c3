//! Lets output through to a person's terminal, less what would act on their machine.

use maia_plan::TerminalRight;

use crate::sequences::{Listener, Meaning, Scanner, Spelling};

pub struct Filter {
    scanner: Scanner,
    rights: Vec<TerminalRight>,
}

struct Passage<'a> {
    rights: &'a [TerminalRight],
    passed: String,
}

impl Filter {
    pub fn new(rights: Vec<TerminalRight>) -> Self {
        Self { scanner: Scanner::for_long_strings(), rights }
    }

    pub fn pass(&mut self, bytes: &[u8]) -> String {
        let mut passage = Passage { rights: &self.rights, passed: String::with_capacity(bytes.len()) };
        self.scanner.scan(bytes, &mut passage);
        passage.passed
    }
}

impl Listener for Passage<'_> {
    fn text(&mut self, text: &str) {
        self.passed.push_str(text);
    }

    fn sequence(&mut self, meaning: Meaning, spelling: Spelling) {
        if !matches!(meaning, Meaning::Guarded(right) if !self.rights.contains(&right)) {
            spelling.write(&mut self.passed);
        }
    }
}
