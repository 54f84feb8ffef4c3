//! `maia routine`.

use maia_api::routine::{
    Create, Disable, List, OneFire, Outcome, Pause, Resume, Run, Schedule, Show, Template, Wait,
};
use maia_api::{Code, Error, Request};
use maia_plan::Bytes;
use maia_policy_compiler::Flags;

use super::{Console, agent, call};
use crate::Result;
use crate::arguments::Paging;
use crate::arguments::agent::Executing;
use crate::arguments::routine::{Described, RoutineCommand, Steering, Weighty};
use crate::node::{caller, whereabouts};
use crate::print::views::routine as views;
use crate::print::{Printer, notice};

pub(super) fn run(command: RoutineCommand, console: Console) -> Result<()> {
    match command {
        RoutineCommand::Create { input_stdin, described, executing, confirming, policy } => {
            let input = if input_stdin {
                Some(read((*policy).into())?)
            } else {
                gather(*described, executing, (*policy).into())?
            };
            let Some(created) = console.confirm(input, Some(caller()?), confirming)? else { return Ok(()) };
            console.printer.result::<Create>(&created, |it| views::brief(&it.result.routine))?;
            created.result.suggestion.filter(|_| console.printer == Printer::Text).inspect(|it| notice(it));
            Ok(())
        }
        RoutineCommand::List { all, project, state, paging: Paging { limit, after } } => {
            console.read(List { project, all, state, limit, after }, whereabouts(), views::listed)
        }
        RoutineCommand::Show(named) => {
            console.read(Show { routine: named.routine }, whereabouts(), views::shown)
        }
        RoutineCommand::Pause(Steering { named, revision, changing }) => {
            let input = Pause { routine: named.routine, expected_revision: revision.expected_revision };
            console.change(input, whereabouts(), changing, |it| views::brief(&it.result.routine))
        }
        RoutineCommand::Resume(Steering { named, revision, changing }) => {
            let input = Resume { routine: named.routine, expected_revision: revision.expected_revision };
            console.change(input, whereabouts(), changing, |it| views::brief(&it.result.routine))
        }
        RoutineCommand::Disable(Weighty { routine, revision, confirming }) => {
            let input =
                routine.map(|routine| Disable { routine, expected_revision: revision.expected_revision });
            console.confirmed(input, whereabouts(), confirming, |it| views::brief(&it.result.routine))
        }
        RoutineCommand::Run { weighty: Weighty { routine, revision, confirming }, wait } => {
            let input = routine.map(|routine| Run { routine, expected_revision: revision.expected_revision });
            let Some(mut begun) = console.confirm(input, whereabouts(), confirming)? else { return Ok(()) };
            if wait {
                let fire = &begun.result.fire;
                let input = Wait { routine: fire.routine_id.to_string(), fire: Some(fire.id), timeout: None };
                begun.result = refuse_failure(call(Request::new(input, None))?)?;
            }
            console.printer.result::<Run>(&begun, |it| views::fire(&it.result.fire))
        }
        RoutineCommand::Wait { named, timeout } => {
            console.read(Wait { routine: named.routine, fire: None, timeout }, whereabouts(), |it| {
                views::fire(&it.fire)
            })
        }
    }
}

/// `None` where a preview is to give it.
fn gather(described: Described, executing: Executing, policy: Flags) -> Result<Option<Create>> {
    let Described { name, cron, timezone, paused, no_base, gate, push, remote, on_failure, command } =
        described;
    let Executing { executor, model, message, prompt_stdin } = executing;
    let (arguments, message) =
        (command.into_iter().map(Bytes).collect(), agent::message(message, prompt_stdin)?);
    let template =
        Template { arguments, executor, model, message, policy, no_base, gate, push, remote, on_failure };
    Ok(name.zip(cron).map(|(name, expression)| Create {
        name,
        schedule: Schedule { expression, timezone },
        template,
        paused,
    }))
}

fn read(flags: Flags) -> Result<Create> {
    if flags != Flags::default() {
        return Err(Error::invalid(
            "--input-stdin takes no flags of a policy",
            "put them in template.policy",
        ));
    }
    serde_json::from_str(&agent::message(None, true)?.unwrap_or_default()).map_err(|error| {
        Error::invalid(
            format!("standard input is not a Routine: {error}"),
            "`maia routine create --schema` describes one",
        )
    })
}

fn refuse_failure(ended: OneFire) -> Result<OneFire> {
    let fire = &ended.fire;
    if fire.outcome != Outcome::Failed {
        return Ok(ended);
    }
    let next_step = fire
        .session_id
        .filter(|_| fire.duration_ms.is_some())
        .map_or("`maia routine show` lists its fires".into(), |id| format!("maia session attach {id}"));
    Err(Error::new(Code::FireFailed, format!("{} {}", fire.id, views::outcome(fire)), next_step)
        .about(fire.id))
}
