//! The policy of a Session that an agent starts: what the agent has, or less.

use std::path::Component;

use maia_api::session::Session;
use maia_api::{Caller, Code, Error};
use maia_plan::agent::Permission;
use maia_plan::{Bytes, LiveLimits};
use maia_policy_compiler::{Access, Flags, Report};
use maia_supervisor_protocol::{Foreseen, GitPlace, Request};
use serde::{Deserialize, Serialize};

use super::{Principal, denied};
use crate::Result;
use crate::agents::Wanted;
use crate::service::Call;
use crate::sessions::{Run, policy_of};

/// What an orchestrator's children start from. Its keeper holds it, since Maia stores no variable's value.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heritage {
    pub(crate) caller: Caller,
    pub(crate) flags: Flags,
}

/// An agent's own paths and names are never looked up, or an error would tell what the host has.
pub(crate) fn inherit(call: &Call, asked: Flags) -> Result<Flags> {
    let own = match &call.principal {
        Principal::Operator => return Ok(asked),
        Principal::Coordinator(flags) => (**flags).clone(),
        Principal::Session(session, flags) => {
            let permission = session.agent.as_ref().map(|it| it.permission).or(flags.permission);
            Flags {
                base: None,
                snapshot: false,
                role: None,
                fit: Default::default(),
                publish: Vec::new(),
                permission,
                ..(**flags).clone()
            }
        }
    };
    let is_inside = |it: &Bytes| {
        it.as_path().components().all(|it| matches!(it, Component::CurDir | Component::Normal(_)))
            && !it.as_path().starts_with("~")
    };
    let is_bound = call.principal.session().is_some();
    let widening = widening(&asked, &own)
        .or((is_bound && adds(asked.connection.as_slice(), own.connection.as_slice()))
            .then_some("connection"))
        .or((!asked.deny.iter().all(is_inside)).then_some("deny, but for paths in the folder"));
    let Flags {
        execution_profile,
        deny,
        memory,
        cpus,
        processes,
        timeout,
        base,
        snapshot,
        connection,
        permission,
        role,
        ..
    } = asked;
    if let Some(key) = widening {
        return Err(denied(format!(
            "an agent can only narrow the policy that it has, so it cannot give {key}"
        )));
    }
    Ok(Flags {
        execution_profile: execution_profile.or(own.execution_profile),
        deny: [own.deny, deny].concat(),
        memory: memory.or(own.memory),
        cpus: cpus.or(own.cpus),
        processes: processes.or(own.processes),
        timeout: timeout.or(own.timeout),
        base: base.or(own.base),
        snapshot: snapshot || own.snapshot,
        connection: connection.or(own.connection),
        permission: permission.or(own.permission),
        role: role.or(own.role),
        ..own
    })
}

pub(super) fn adds<T: PartialEq>(asked: &[T], own: &[T]) -> bool {
    asked.iter().any(|it| !own.contains(it))
}

/// The first field in which `asked` grants what `own` does not.
pub(super) fn widening(asked: &Flags, own: &Flags) -> Option<&'static str> {
    // Each is named, so that a new one must be thought of here.
    #[rustfmt::skip]
    let Flags {
        execution_profile, read, write, env, tmp, no_limits, net, host_port, publish, terminal_allow, connection, pin,
        deny: _, memory: _, cpus: _, processes: _, timeout: _, base: _, snapshot: _, permission: _, role: _, fit: _,
    } = asked;
    let profiles = [own.execution_profile.clone().unwrap_or("workspace-write".into()), "read-only".into()];
    let widenings = [
        ("executionProfile", adds(execution_profile.as_slice(), &profiles)),
        ("read", adds(read, &own.read)),
        ("write", adds(write, &own.write)),
        ("env", adds(env, &own.env)),
        ("tmp", adds(tmp.as_slice(), own.tmp.as_slice())),
        ("noLimits", *no_limits && !own.no_limits),
        ("net", adds(net, &own.net)),
        ("hostPort", adds(host_port, &own.host_port)),
        ("publish", adds(publish, &own.publish)),
        ("pin", adds(pin.as_slice(), own.pin.as_slice())),
        ("terminalAllow", adds(terminal_allow, &own.terminal_allow)),
        ("connection", own.connection.is_some() && adds(connection.as_slice(), own.connection.as_slice())),
    ];
    widenings.into_iter().find_map(|(key, widens)| widens.then_some(key))
}

/// On the compiled policies, since a profile may have changed, or been left out.
pub(crate) async fn check_bounds(call: &Call<'_>, run: &Run) -> Result<()> {
    let store = &call.service.store;
    let (bound, limits, hosts, permission): (Report, _, Vec<_>, _) = match &call.principal {
        Principal::Operator => return Ok(()),
        Principal::Coordinator(own) => {
            let Flags { connection, role, fit, .. } = run.recipe.flags.clone();
            // A sign-in's token is inside the sandbox, so it is lent only to its vendor's executor.
            let is_lent =
                run.outfit.has_gateway || run.recipe.executor.as_ref().is_some_and(Wanted::is_a_vendors);
            let connection = connection.filter(|_| is_lent).or(own.connection.clone());
            let flags = Flags { connection, role, fit, ..(**own).clone() };
            let Foreseen { resolved, limits, permission, .. } =
                call.service.supervisor.ask(Request::Resolve(call.caller()?, flags)).await?;
            let report: Report = store.parse(&resolved.policy)?;
            let hosts = report.network.allow.iter().flat_map(|it| it.rule.parse()).collect();
            (report, limits, hosts, permission)
        }
        Principal::Session(parent, _) => {
            let Session { enforcement, agent, .. } = &**parent;
            let unknown =
                || Error::new(Code::WrongState, "this Session's own policy is not on record", "try again");
            let (report, enforcement) =
                policy_of(store, parent)?.zip(enforcement.as_ref()).ok_or_else(unknown)?;
            let hosts =
                enforcement.network.iter().filter(|it| it.is_in_force()).map(|it| it.rule.clone()).collect();
            let permission = agent.as_ref().map(|it| it.permission).or(report.permission);
            (report, enforcement.limits, hosts, permission)
        }
    };
    let own: Report = store.parse(&run.resolved.policy)?;
    let is_looser = permission.is_some_and(|most| own.permission.unwrap_or(Permission::Allow) > most);
    let excess = own.excess(&bound, &Vec::from_iter(&hosts)).or(higher_limit(run.limits, limits));
    let excess = excess.or(is_looser.then(|| "run tool calls unasked".into()));
    let can_branch = |git: &GitPlace| bound.access(git.common.as_path()) == Access::Write;
    let is_branching =
        own.base.is_some() && own.base != bound.base && !run.resolved.place.git.iter().all(can_branch);
    let excess = excess.or(is_branching.then(|| "have a branch made in the repository".into()));
    excess.map_or(Ok(()), |excess| {
        Err(denied(format!("the new Session could {excess}, which the agent that starts it cannot")))
    })
}

fn higher_limit(own: LiveLimits, most: LiveLimits) -> Option<String> {
    let all = |it: LiveLimits| {
        [it.memory_bytes, it.processes, it.millicpus, it.timeout_ms].map(|it| it.unwrap_or(u64::MAX))
    };
    let mut pairs =
        ["memory", "processes", "processors", "time"].into_iter().zip(all(own).into_iter().zip(all(most)));
    pairs.find(|(_, (own, most))| own > most).map(|(name, _)| format!("use more {name}"))
}
