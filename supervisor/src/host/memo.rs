//! Remembers recent plans.
//!
//! The compiler is a pure function of its flags, its facts and the answers to its questions. So a plan still
//! holds if each question, asked again, gets the same answer. That is several times faster than compiling.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maia_plan::Plan;
use maia_policy_compiler::{Admission, Control, Diagnostics, Entry, Facts, Flags, Host, compile};

const REMEMBERED: usize = 8;

/// Asks a question again, and tells whether the answer is the same.
type Question = Box<dyn Fn(&dyn Host) -> bool>;

struct Compilation {
    facts: Facts,
    flags: Flags,
    questions: Vec<Question>,
    plan: Rc<Plan>,
}

/// The most recently used is last.
#[derive(Default)]
pub(crate) struct Memo(VecDeque<Compilation>);

impl Memo {
    pub(crate) fn plan(
        &mut self,
        host: &dyn Host,
        facts: &Facts,
        flags: &Flags,
    ) -> Result<Rc<Plan>, Diagnostics> {
        let known = self.0.iter().position(|known| known.flags == *flags && known.facts == *facts);
        let known =
            known.and_then(|at| self.0.remove(at)).filter(|it| it.questions.iter().all(|ask| ask(host)));
        let compilation = match known {
            Some(known) => known,
            None => {
                let witness = Witness::new(host);
                let plan = compile(&witness, facts, flags)?.plan.into();
                Compilation {
                    facts: facts.clone(),
                    flags: flags.clone(),
                    questions: witness.questions.take(),
                    plan,
                }
            }
        };
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        Ok(self.0.push_back_mut(compilation).plan.clone())
    }
}

/// Passes questions on and notes them. Each path is looked at once, so one compilation sees one file system.
pub(crate) struct Witness<'a> {
    host: &'a dyn Host,
    entries: RefCell<HashMap<OsString, Entry>>,
    writable: RefCell<HashMap<OsString, bool>>,
    questions: RefCell<Vec<Question>>,
}

impl<'a> Witness<'a> {
    pub(crate) fn new(host: &'a dyn Host) -> Self {
        Self {
            host,
            entries: RefCell::default(),
            writable: RefCell::default(),
            questions: RefCell::default(),
        }
    }

    fn try_ask<T: Clone + PartialEq + 'static>(
        &self,
        path: &Path,
        ask: impl Fn(&dyn Host, &Path) -> io::Result<T> + 'static,
    ) -> io::Result<T> {
        let answer = ask(self.host, path);
        let (path, noted) = (path.to_owned(), answer.as_ref().ok().cloned());
        self.questions.borrow_mut().push(Box::new(move |host| ask(host, &path).ok() == noted));
        answer
    }

    fn ask<T: Clone + PartialEq + 'static>(
        &self,
        path: &Path,
        ask: impl Fn(&dyn Host, &Path) -> T + 'static,
    ) -> T {
        self.try_ask(path, move |host, path| Ok(ask(host, path))).expect("the answer was just made Ok")
    }
}

impl Host for Witness<'_> {
    fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.ask(name.as_ref(), |host, name| host.variable(name.as_ref()))
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if let Some(known) = self.entries.borrow().get(path.as_os_str()) {
            return Ok(known.clone());
        }
        let entry = self.try_ask(path, |host, path| host.entry(path))?;
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        Ok(entry)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.try_ask(path, move |host, path| host.read(path, limit))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.try_ask(folder, |host, folder| host.list(folder))
    }

    fn list_selected(&self, folder: &Path, select: fn(&Path, Option<&Path>) -> bool) -> Vec<PathBuf> {
        self.ask(folder, move |host, folder| host.list_selected(folder, select))
    }

    fn controls(&self, folder: &Path) -> Vec<(PathBuf, Control)> {
        self.ask(folder, |host, folder| host.controls(folder))
    }

    fn was_writable(&self, path: &Path) -> bool {
        let ask = || self.ask(path, |host, path| host.was_writable(path));
        *self.writable.borrow_mut().entry(path.into()).or_insert_with(ask)
    }

    fn admission(&self, root: &Path, file: &Path) -> Option<Admission> {
        let root = root.to_owned();
        self.ask(file, move |host, file| host.admission(&root, file))
    }

    fn is_privately_readable(&self, path: &Path) -> bool {
        self.ask(path, |host, path| host.is_privately_readable(path))
    }
}
