use maia_api::{Error, hold, project, receipt};

use super::Console;
use crate::Result;
use crate::arguments::records::{GrantCommand, GuardCommand, HoldCommand, ProjectCommand, ReceiptCommand};
use crate::arguments::{Paging, Revision};
use crate::node::{caller, whereabouts};
use crate::print::views::{line, records as views};

pub(super) fn project(command: ProjectCommand, console: Console) -> Result<()> {
    match command {
        ProjectCommand::Register { path, name, revision: Revision { expected_revision }, changing } => {
            let mut caller = caller()?;
            if let Some(path) = path {
                let missing = |error| Error::invalid(format!("{}: {error}", path.display()), "name a folder");
                (caller.folder, caller.identity) = (path.canonicalize().map_err(missing)?.into(), None);
            }
            let input = project::Register { name, expected_revision };
            console.change(input, Some(caller), changing, |it| views::registered(&it.result.project))
        }
        ProjectCommand::List(Paging { limit, after }) => {
            console.read(project::List { limit, after }, None, views::projects)
        }
        ProjectCommand::Show { project } => {
            console.read(project::Show { project }, whereabouts(), views::project)
        }
        ProjectCommand::Guard(GuardCommand::Show { project }) => {
            console.read(project::ShowGuard { project }, whereabouts(), views::guard)
        }
        ProjectCommand::Guard(GuardCommand::Set {
            project,
            max_depth,
            max_live_children,
            revision,
            confirming,
        }) => {
            let input = project::SetGuard {
                project,
                max_depth,
                max_live_children,
                expected_revision: revision.expected_revision,
            };
            let input = (!confirming.consent.confirm_stdin || max_depth.or(max_live_children).is_some())
                .then_some(input);
            console.confirmed(input, Some(caller()?), confirming, |it| views::guard(&it.result))
        }
        ProjectCommand::Grant(GrantCommand::List { all, project, paging: Paging { limit, after } }) => {
            console.read(project::ListGrants { project, all, limit, after }, whereabouts(), views::grants)
        }
        ProjectCommand::Grant(GrantCommand::Revoke {
            grant,
            revision: Revision { expected_revision },
            confirming,
        }) => {
            let input = grant.map(|grant| project::Revoke { grant, expected_revision });
            console.confirmed(input, whereabouts(), confirming, |it| {
                line("Revoked", &it.result.grant.id.to_string())
            })
        }
    }
}

pub(super) fn hold(command: HoldCommand, console: Console) -> Result<()> {
    match command {
        HoldCommand::Place { project, connection, this_node, reason, stop, confirming } => {
            let input = reason.map(|reason| hold::Place { project, connection, this_node, reason, stop });
            console.confirmed(input, whereabouts(), confirming, |it| {
                line("Placed", &it.result.hold.id.to_string())
            })
        }
        HoldCommand::Release { hold, revision: Revision { expected_revision }, confirming } => {
            let input = hold.map(|hold| hold::Release { hold, expected_revision });
            console.confirmed(input, None, confirming, |it| line("Released", &it.result.hold.id.to_string()))
        }
        HoldCommand::List { all, paging: Paging { limit, after } } => {
            console.read(hold::List { all, limit, after }, None, views::holds)
        }
    }
}

pub(super) fn receipt(command: ReceiptCommand, console: Console) -> Result<()> {
    match command {
        ReceiptCommand::List { target, paging: Paging { limit, after } } => {
            console.read(receipt::List { target, limit, after }, whereabouts(), views::receipts)
        }
        ReceiptCommand::Show { receipt } => {
            console.read(receipt::Show { receipt }, None, |it| views::receipt(&it.receipt))
        }
        ReceiptCommand::Verify { head } => console.read(receipt::Verify { head }, None, |it| {
            format!("The chain of {} receipts is intact.\nHead: {}\n", it.count, it.head)
        }),
    }
}
