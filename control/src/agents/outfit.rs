//! Fits a launch to its command, where that is an executor or a vendor's program: its Connection and its arguments.

use maia_agents::{Brief, executor_arguments, interactive_arguments};
use maia_api::agent::{Agent, Executor};
use maia_api::session::{Create, Session};
use maia_api::{Audience, Caller, Code, Error, Home, SessionId};
use maia_plan::Bytes;
use maia_plan::agent::{Access, Permission, Role, Vendor};
use maia_policy_compiler::{Fit, Flags, Report};
use maia_supervisor_protocol::{Foreseen, Request};
use serde::{Deserialize, Serialize};

use super::executable::Executable;
use super::turns::check_message;
use crate::service::{Call, Service};
use crate::{Result, accounts, delegation, text};

/// With one of these alone, a program needs no account.
const QUERIES: [&str; 5] = ["--version", "-v", "-V", "--help", "-h"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wanted {
    executor: Executor,
    model: Option<String>,
    /// Where the policy does not say.
    permission: Permission,
}

pub(crate) fn check_wanted(input: &Create, call: &Call) -> Result<Option<Wanted>> {
    let Some(executor) = input.executor else {
        let is_for_one = input.model.is_some() || input.message.is_some();
        let refusal = Error::invalid(
            "only an executor takes a model or a message",
            "add --executor claude-code, codex-cli or acp",
        );
        return if is_for_one { Err(refusal) } else { Ok(None) };
    };
    if executor == Executor::Acp && input.arguments.is_empty() {
        return Err(Error::invalid("an ACP agent needs its command", "give it after --"));
    }
    // One of them could turn its questions off, or its workspace's hooks on.
    if call.principal.audience() != Audience::Operator
        && executor.vendor().is_some()
        && !input.arguments.is_empty()
    {
        return Err(delegation::denied("an agent cannot give further arguments to a vendor's executor"));
    }
    input.model.iter().try_for_each(|model| text::check_name("the model", model))?;
    input.message.as_deref().map(check_message).transpose()?;
    let permission = if call.actor.agent.is_none() { Permission::Ask } else { Permission::Allow };
    Ok(Some(Wanted { executor, model: input.model.clone(), permission }))
}

impl Wanted {
    pub(crate) fn is_a_vendors(&self) -> bool {
        self.executor.vendor().is_some()
    }

    /// As a record shows it, before `arguments`.
    pub(crate) fn program(&self) -> Option<Bytes> {
        self.executor.vendor().map(|vendor| vendor.program().into())
    }
}

pub(crate) struct Outfit {
    arguments: Vec<Bytes>,
    pub(crate) has_gateway: bool,
    executor: Option<(Brief, Executable)>,
}

impl Outfit {
    pub(crate) fn is_needed(arguments: &[Bytes], flags: &Flags) -> bool {
        flags.role.is_some() || interactive(arguments).is_some()
    }

    /// Adds to `flags` what it has settled.
    pub(crate) async fn foresee(
        service: &Service,
        caller: &Caller,
        (arguments, flags): (&[Bytes], &mut Flags),
        wanted: Option<&Wanted>,
    ) -> Result<(Foreseen, Self)> {
        let vendor = wanted.map_or_else(|| interactive(arguments), |it| it.executor.vendor());
        flags.fit = Fit { vendor, is_executor: wanted.is_some(), ..flags.fit };
        flags.role = flags.role.or(wanted.map(|_| Role::Worker));
        let resolve = async |flags: &Flags| {
            service.supervisor.ask::<Foreseen>(Request::Resolve(caller.clone(), flags.clone())).await
        };
        let mut foreseen = match resolve(flags).await {
            Err(_) if flags.fit.has_picked => {
                (flags.connection, flags.fit.has_picked) = (None, false);
                resolve(flags).await?
            }
            resolved => resolved?,
        };
        let mut outfit = Self { arguments: arguments.into(), has_gateway: false, executor: None };
        if flags.fit == Fit::default() {
            return Ok((foreseen, outfit));
        }
        let policy: Report = service.store.parse(&foreseen.resolved.policy)?;
        let keys = Vendor::ALL
            .into_iter()
            .filter(|it| vendor.is_none_or(|own| own == *it))
            .flat_map(Vendor::key_variables);
        // What a Routine has was settled when it was confirmed.
        if flags.pin.is_none()
            && foreseen.account.is_none()
            && !keys.into_iter().any(|key| policy.environment.iter().any(|it| it.name == *key))
        {
            match (accounts::pick(service, &foreseen.resolved.place, vendor)?, vendor) {
                (Some(connection), _) => {
                    (flags.connection, flags.fit.has_picked) = (Some(connection.name), true);
                    foreseen = resolve(flags).await?;
                }
                (None, Some(vendor)) => {
                    // Signing in needs the program too.
                    let name = wanted.and_then(Wanted::program).unwrap_or_else(|| arguments[0].clone());
                    Executable::find(service, caller, name.as_path(), &policy)?;
                    return Err(lack_of_account(service, vendor)?);
                }
                (None, None) => {}
            }
        }
        outfit.has_gateway =
            foreseen.account.as_ref().is_some_and(|it| matches!(it.access, Access::Gateway(_)));
        let Some(Wanted { executor, model, permission }) = wanted.cloned() else {
            let added = vendor.into_iter().flat_map(|it| interactive_arguments(it, outfit.has_gateway));
            outfit.arguments.splice(1..1, added.map(Bytes::from));
            return Ok((foreseen, outfit));
        };
        let name = wanted.and_then(Wanted::program).unwrap_or_else(|| outfit.arguments.remove(0));
        let brief = Brief {
            executor,
            folder: caller
                .folder
                .to_str()
                .ok_or_else(|| Error::invalid("an executor needs a folder whose path is UTF-8", "rename it"))?
                .into(),
            depth: (caller.folder.as_path().strip_prefix(foreseen.resolved.place.workspace.as_path()))
                .map_or(0, |inside| inside.iter().count()),
            model,
            permission: foreseen.permission.unwrap_or(permission),
            conversation: None,
            tools_from: Home::program()
                .filter(|_| flags.role == Some(Role::Orchestrator))
                .map(|it| it.to_string_lossy().into()),
            patience: service.node.settings.agent_patience,
        };
        outfit.executor = Some((brief, Executable::find(service, caller, name.as_path(), &policy)?));
        Ok((foreseen, outfit))
    }

    /// For a new run. What was `earlier` goes on.
    pub(crate) fn agent(&self, earlier: Option<Box<Agent>>) -> Option<Box<Agent>> {
        let (Brief { executor, model, permission, .. }, executable) = self.executor.as_ref()?;
        let (conversation, latest_turn_id, tokens) =
            earlier.map(|it| (it.conversation, it.latest_turn_id, it.tokens)).unwrap_or_default();
        Some(Box::new(Agent {
            executor: *executor,
            model: model.clone(),
            permission: *permission,
            executable: (&executable.path).into(),
            executable_digest: executable.digest(),
            conversation,
            activity: None,
            latest_turn_id,
            tokens,
            unknown_messages: 0,
        }))
    }

    /// For a command that is no executor.
    pub(crate) fn into_arguments(self) -> Vec<Bytes> {
        self.arguments
    }

    /// The whole command, and what its keeper is to know.
    pub(crate) fn put_on(
        self,
        service: &'static Service,
        session: &Session,
    ) -> (Vec<Bytes>, Option<Box<Brief>>) {
        let (Some((mut brief, executable)), Some(agent)) = (self.executor, &session.agent) else {
            return (self.arguments, None);
        };
        brief.conversation = agent.conversation.clone();
        let added = executor_arguments(&brief, self.has_gateway).into_iter().map(Bytes::from);
        let arguments =
            [Bytes::from(&executable.path)].into_iter().chain(added).chain(self.arguments).collect();
        if agent.executable_digest.is_none() {
            let run: (SessionId, u32) = (session.id, session.run);
            tokio::task::spawn_local(executable.record(service, run));
        }
        (arguments, Some(brief.into()))
    }
}

fn interactive(arguments: &[Bytes]) -> Option<Vendor> {
    let (program, rest) = arguments.split_first()?;
    let is_query = matches!(rest, [only] if QUERIES.iter().any(|it| only.0 == *it));
    Vendor::ALL.into_iter().find(|vendor| program.as_path().ends_with(vendor.program()) && !is_query)
}

/// Its `ids` are the vendor, and then any Connection that only lacks a grant.
fn lack_of_account(service: &Service, vendor: Vendor) -> Result<Error> {
    let (program, other) =
        (vendor.program(), accounts::suiting(&service.store, Some(vendor))?.next().map(|it| it.name));
    let next_step = match &other {
        Some(name) => format!("grant it one: maia connection grant set {name}"),
        None => format!("run `maia login {program} --project .`, or for an API key `maia login gateway`"),
    };
    let error = Error::new(
        Code::ConnectionRequired,
        format!("this Project has no Connection for {program}"),
        next_step,
    );
    Ok(other.into_iter().fold(error.about(program), Error::about))
}
