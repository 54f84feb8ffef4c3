//! When a Session is to be asked to end, and when it is to be killed.

use std::time::{Duration, Instant};

/// From SIGTERM to SIGKILL, at the time limit.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// For init to report that all are dead. After it, the keeper's own exit ends the sandbox.
const PATIENCE: Duration = Duration::from_millis(800);

pub(crate) enum Cause {
    TimeLimit,
    /// With the Node's note.
    Ordered(String),
    Executor(maia_api::turn::Reason, String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Terminate,
    Kill,
    GiveUp,
}

pub(crate) struct Clock {
    started: Instant,
    next: Step,
    /// Of the next step.
    pub(crate) deadline: Option<Instant>,
    /// Set once it has been asked to end.
    pub(crate) cause: Option<Cause>,
}

impl Clock {
    pub(crate) fn start(timeout_ms: Option<u64>) -> Self {
        let mut clock = Self { started: Instant::now(), next: Step::Terminate, deadline: None, cause: None };
        clock.limit(timeout_ms);
        clock
    }

    pub(crate) fn limit(&mut self, timeout_ms: Option<u64>) {
        if self.next == Step::Terminate {
            self.deadline = timeout_ms.map(|timeout| self.started + Duration::from_millis(timeout));
        }
    }

    /// Of several deadlines, the earliest counts.
    pub(crate) fn stop(&mut self, cause: Cause, grace: Duration) -> Option<Step> {
        let is_first = self.next == Step::Terminate;
        if is_first {
            (self.next, self.deadline, self.cause) =
                (Step::Kill, self.deadline.map(|it| it + GRACE), Some(cause));
        }
        if self.next == Step::Kill {
            self.deadline = self.deadline.into_iter().chain([Instant::now() + grace]).min();
        }
        is_first.then_some(Step::Terminate)
    }

    /// The step that is due, if one is.
    pub(crate) fn tick(&mut self) -> Option<Step> {
        self.deadline.take_if(|deadline| *deadline <= Instant::now())?;
        if self.next == Step::Terminate {
            return self.stop(Cause::TimeLimit, GRACE);
        }
        self.deadline = Some(Instant::now() + PATIENCE);
        Some(std::mem::replace(&mut self.next, Step::GiveUp))
    }
}
