//! What the end of a Session means for its fire.

use maia_api::routine::Reason;
use maia_api::session::{self, Session};
use maia_api::turn::State;
use maia_api::word;

use crate::store::Store;
use crate::{Result, agents};

pub(super) type Why = (Reason, String);

/// `None` is success. An executor is judged by the turn that the fire gave it.
pub(super) fn judge(store: &Store, session: &Session) -> Result<Option<Why>> {
    use session::Reason::*;
    let end = session.end.as_ref().expect("it has ended");
    let turn = if session.agent.is_some() { agents::first_turn(store, session.id)? } else { None };
    let said =
        || end.error.as_ref().map_or(word(end.reason), |it| format!("{}; {}", it.message, it.next_step));
    let stopper = session.stop.as_ref().filter(|it| it.by.agent != session.created_by.agent);
    Ok(Some(match (end.reason, turn) {
        (_, Some(turn)) if turn.state == State::Completed => return Ok(None),
        (LaunchFailed | Interrupted, _) => (Reason::LaunchFailed, said()),
        (Lost | Reboot, _) => (Reason::SessionLost, said()),
        (TimeLimit, _) => (Reason::TimeLimit, "it reached its time limit".into()),
        (Memory, _) => (Reason::Memory, session.out_of_memory.clone().unwrap_or_else(said)),
        (Stopped, _) if let Some(order) = stopper => {
            (Reason::Stopped, format!("it was ended by {}", order.method))
        }
        (_, Some(turn)) if matches!(turn.state, State::Interrupted | State::Cancelled) => {
            (Reason::Stopped, format!("its turn was {}", word(turn.state)))
        }
        (_, Some(turn)) => {
            let parts = [turn.reason.map(word), turn.detail].into_iter().flatten();
            (Reason::TurnFailed, Vec::from_iter(parts).join(": "))
        }
        (_, None) => match (end.exit_code, end.signal) {
            (Some(0), _) => return Ok(None),
            (Some(status), _) => (Reason::CommandFailed, format!("it exited with status {status}")),
            (_, Some(signal)) => (Reason::CommandFailed, format!("it was killed by signal {signal}")),
            _ => (Reason::CommandFailed, said()),
        },
    }))
}
