use maia_api::Changed;
use maia_api::connection::{
    Disable, Enable, List, ListGrants, One, Remove, SetCapacity, SetGrant, Show, Target,
};

use super::Console;
use crate::Result;
use crate::arguments::Paging;
use crate::arguments::connection::{self, CapacityCommand, ConnectionCommand, GrantCommand};
use crate::node::{caller, whereabouts};
use crate::print::views::{connection as views, line};

pub(super) fn run(command: ConnectionCommand, console: Console) -> Result<()> {
    let split = |connection::Target { connection, revision, confirming }| {
        (
            connection.map(|connection| Target { connection, expected_revision: revision.expected_revision }),
            confirming,
        )
    };
    let view = |changed: &Changed<One>| views::shown(&changed.result);
    match command {
        ConnectionCommand::List(Paging { limit, after }) => {
            console.read(List { limit, after }, None, views::listed)
        }
        ConnectionCommand::Show { connection } => console.read(Show { connection }, None, views::shown),
        ConnectionCommand::Enable(target) => {
            let (target, confirming) = split(target);
            console.confirmed(target.map(Enable), None, confirming, view)
        }
        ConnectionCommand::Disable(target) => {
            let (target, confirming) = split(target);
            console.confirmed(target.map(Disable), None, confirming, view)
        }
        ConnectionCommand::Remove(target) => {
            let (target, confirming) = split(target);
            console.confirmed(target.map(Remove), None, confirming, |it| {
                line("Removed", &it.result.connection.name)
            })
        }
        ConnectionCommand::Capacity(CapacityCommand::Set { target, max_sessions }) => {
            let (target, confirming) = split(target);
            let input =
                target.zip(max_sessions).map(|(Target { connection, expected_revision }, max_sessions)| {
                    SetCapacity { connection, max_sessions, expected_revision }
                });
            console.confirmed(input, None, confirming, view)
        }
        ConnectionCommand::Grant(GrantCommand::Set { target, project, revoke }) => {
            let (target, confirming) = split(target);
            let input = target.map(|Target { connection, expected_revision }| SetGrant {
                connection,
                project,
                revoke,
                expected_revision,
            });
            console.confirmed(input, Some(caller()?), confirming, view)
        }
        ConnectionCommand::Grant(GrantCommand::List { connection, project }) => {
            console.read(ListGrants { connection, project }, whereabouts(), views::grants)
        }
    }
}
