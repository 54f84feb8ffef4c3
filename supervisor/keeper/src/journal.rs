//! What the Session was refused: counted for the Node, and told to the Session in its summary.

use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use maia_api::Time;
use maia_api::denial::{Cause, Denial, Denials, Reached, Refusal};
use maia_api::network::Allowance;
use maia_egress::Observer;
use maia_plan::network::describe_hosts;

/// All of them must fit in one message that is not waited for.
const MOST_DENIALS: usize = 100;
const MOST_REACHED: usize = 100;
const MOST_IN_SUMMARY: usize = 10;
const LONGEST_TEXT: usize = 600;

#[derive(Clone)]
pub(crate) struct Journal(Arc<Mutex<Pages>>);

struct Pages {
    denials: Denials,
    summary: Option<File>,
    /// How much of the summary never changes.
    fixed_bytes: u64,
    /// Where the refusals begin in it.
    refusals_at: u64,
}

impl Journal {
    pub(crate) fn new(fixed_bytes: u64, rules: &[Allowance]) -> Self {
        let refusals_at = fixed_bytes + describe_hosts(rules.iter()).len() as u64;
        Self(
            Mutex::new(Pages { denials: Denials::default(), summary: None, fixed_bytes, refusals_at }).into(),
        )
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().expect("a panic ends the process")
    }

    pub(crate) fn keep_summary_in(&self, file: File) {
        self.pages().summary = Some(file);
    }

    /// The file would keep the sandbox's own file system in memory.
    pub(crate) fn drop_summary(&self) {
        self.pages().summary = None;
    }

    pub(crate) fn denials(&self) -> Denials {
        self.pages().denials.clone()
    }

    pub(crate) fn note_gap(&self, why: &str) {
        self.pages().denials.incomplete = Some(why.into());
    }

    pub(crate) fn note_call(&self, call: i64, reason: String) {
        let target =
            syscalls::Sysno::new(call as usize).map_or(format!("system call {call}"), |it| it.name().into());
        self.refused(Refusal {
            cause: Cause::SystemCall,
            target,
            rule: format!("built in: {reason}"),
            flag: None,
            net: None,
        });
    }
}

impl Observer for Journal {
    fn refused(&self, mut refusal: Refusal) {
        for text in [&mut refusal.rule, &mut refusal.target] {
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        }
        let (mut pages, now) = (self.pages(), Time::now());
        let items = &mut pages.denials.items;
        let earlier = items.iter().rposition(|it| it.refusal == refusal).map(|at| items.remove(at));
        let (count, first_at) = earlier.map_or((0, now), |it| (it.count, it.first_at));
        items.push(Denial { refusal, count: count + 1, first_at, last_at: now });
        if items.len() > MOST_DENIALS {
            pages.denials.drop_oldest();
        }
        pages.write(pages.refusals_at, String::new());
    }

    fn reached(&self, target: String) {
        let denials = &mut self.pages().denials;
        match denials.reached.iter_mut().find(|it| it.target == target) {
            Some(known) => known.connections += 1,
            None => denials.reached.push(Reached { target, connections: 1 }),
        }
        if denials.reached.len() > MOST_REACHED {
            denials.drop_last_reached();
        }
    }

    fn allowed(&self, rules: &[Allowance]) {
        let (mut pages, hosts) = (self.pages(), describe_hosts(rules.iter()));
        pages.refusals_at = pages.fixed_bytes + hosts.len() as u64;
        pages.write(pages.fixed_bytes, hosts);
    }
}

impl Pages {
    /// Ends the summary with `text` and the refusals.
    fn write(&self, at: u64, mut text: String) {
        // The Session is not to learn which of the host's ports are in use, nor the addresses on its network.
        let told = self.denials.items.iter().rev().filter(|it| it.refusal.cause != Cause::HostPort);
        for (index, Denial { refusal, count, last_at, .. }) in told.take(MOST_IN_SUMMARY).enumerate() {
            let lead = if index == 0 { "\nRefused, the latest first:\n" } else { "" };
            let why = match (refusal.cause, &refusal.flag) {
                (Cause::Address, _) => "its address is not a public one. Ask for it to be pinned".into(),
                (_, Some(flag)) => format!("{}. Ask for {flag}", refusal.rule),
                (_, None) => format!("{}. No flag allows it", refusal.rule),
            };
            let _ = writeln!(text, "{lead}  {last_at} {} (x{count}): {why}", refusal.target);
        }
        if let Some(file) = &self.summary {
            let _ =
                file.write_all_at(text.as_bytes(), at).and_then(|()| file.set_len(at + text.len() as u64));
        }
    }
}
