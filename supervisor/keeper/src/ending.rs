//! Why a Session ended, for its record and for its caller.

use libc::SIGKILL;

use maia_api::session::{End, Reason};
use maia_api::{Code, Error, exec, turn};
use maia_plan::Usage;
use maia_sandbox::{Ending, Traffic};

use crate::clock::Cause;
use crate::relay::end_of;

pub(crate) enum Outcome {
    Ended(Ending, Option<Traffic>),
    CallerGone,
    Failed(Reason, Error),
}

impl Outcome {
    pub(crate) fn explain(&self, cause: Option<&Cause>, mut usage: Usage) -> End {
        if let (Self::Ended(_, Some(traffic)), None) = (self, usage.read_bytes) {
            (usage.read_bytes, usage.written_bytes) = (Some(traffic.read_bytes), Some(traffic.written_bytes));
        }

        let (exit_code, signal) = match *self {
            Self::Ended(Ending::Exited(status), _) => (Some(status), None),
            Self::Ended(Ending::Signalled(signal), _) => (None, Some(signal)),
            Self::CallerGone => (None, Some(SIGKILL)),
            Self::Failed(reason, ref error) => {
                return End { usage, ..End::failure(reason, error.clone()) };
            }
        };
        // A shell passes on its child's death as 128 + signal.
        let is_killed = signal == Some(SIGKILL) || exit_code == Some(128 + SIGKILL as u8);
        let reason = match cause {
            Some(Cause::TimeLimit) => Reason::TimeLimit,
            Some(Cause::Ordered(_)) => Reason::Stopped,
            Some(Cause::Executor(_, why)) => {
                let next_step =
                    "`maia session transcript` and `logs` have what it printed; `resume` starts it again";
                return End {
                    usage,
                    ..End::failure(Reason::ExecutorFailed, Error::new(Code::ExecutorFailed, why, next_step))
                };
            }
            None if matches!(self, Self::CallerGone) => Reason::CallerGone,
            None if is_killed && usage.memory_kills > Some(0) => Reason::Memory,
            None if signal.is_some() => Reason::Signal,
            None => Reason::Exit,
        };
        End { exit_code, signal, usage, ..End::new(reason) }
    }

    pub(crate) fn for_caller(self, reason: Reason) -> Option<Result<exec::End, Error>> {
        match self {
            Self::Ended(..) if reason == Reason::TimeLimit => Some(Ok(exec::End::TimedOut)),
            Self::Ended(ending, _) => Some(Ok(end_of(ending))),
            Self::Failed(_, error) => Some(Err(error)),
            Self::CallerGone => None,
        }
    }
}

/// For the turns that it cuts short.
pub(crate) fn for_turns(end: &End, cause: Option<&Cause>) -> (turn::Reason, String) {
    let status =
        end.exit_code.map(|it| format!("status {it}")).or(end.signal.map(|it| format!("signal {it}")));
    match (cause, end.reason, status) {
        (Some(Cause::Executor(reason, why)), ..) => (*reason, why.clone()),
        (_, Reason::Memory, _) => (turn::Reason::ExecutorExited, "the executor ran out of memory".into()),
        (None, _, Some(status)) => {
            (turn::Reason::ExecutorExited, format!("the executor ended with {status}"))
        }
        _ => (turn::Reason::SessionEnded, "the Session has ended".into()),
    }
}
