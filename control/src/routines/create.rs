//! `routine create`: settles all that a fire would otherwise take from whoever is there.

use std::env;
use std::path::Path;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::routine::{Create, Created, Destination, Routine, State, Template};
use maia_api::work::Kind;
use maia_api::{Caller, Code, Error, RoutineId, Span, Time, session};
use maia_plan::agent::Permission;
use maia_policy_compiler::{Flags, Pin, Report, sha256};
use maia_supervisor_protocol::{Foreseen, Place, Request};

use super::effects;
use super::record::{Stored, Terms};
use super::schedule::{Schedule, host_zone};
use crate::agents::{self, Outfit};
use crate::change::Change;
use crate::git::{Head, Site};
use crate::preview::Effects;
use crate::service::Service;
use crate::store::{Filter, Store, json};
use crate::{Result, projects, sessions, text};

const BRANCHES: &str = "refs/heads/";
const TIME_LIMIT: &str = "1h";
const LEAST_GAP_FOR_EXECUTOR: Duration = Duration::from_mins(15);
const LONGEST_COMMAND_BYTES: usize = 16 << 10;
/// Where the user's git settings are.
const FOR_GIT: [&str; 3] = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"];
/// How git reaches a remote, and a credential helper its keyring.
#[rustfmt::skip]
const FOR_PUSH: [&str; 16] = [
    "PATH", "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO", "SSL_CERT_FILE", "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS", "http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
];

pub(crate) async fn create(change: &Change<'_>, input: Create) -> Result<Created> {
    let (service, store, mut caller) = (change.service, &change.service.store, change.caller()?);
    let suggestion = suggest_install(service);
    if let Some(id) = change.earlier() {
        return Ok(Created { routine: store.get::<Stored>(id)?.routine, suggestion });
    }
    let (schedule, now) = (check(&input, &caller)?, Time::now());
    let Template { arguments, executor, model, message, policy, no_base, gate, push, remote, on_failure } =
        input.template;
    let labels = [("routine".into(), input.name.clone())].into();
    let mut session =
        session::Create { arguments, executor, model, message, policy, queue: true, title: None, labels };
    let wanted = agents::check_wanted(&session, change)?;
    let command = wanted.iter().filter_map(|it| it.program()).chain(session.arguments.iter().cloned());
    let (shown, _) = sessions::show_arguments(&Vec::from_iter(command))?;

    let flags = &mut session.policy;
    flags.pin = None;
    let foresee = async |flags: &Flags| {
        Outfit::foresee(service, &caller, (&session.arguments, &mut flags.clone()), wanted.as_ref())
            .await
            .map(|it| it.0)
    };
    let Foreseen { resolved, limits, wishes, .. } = foresee(flags).await?;
    let (place, policy) = (resolved.place, store.parse::<Report>(&resolved.policy)?);
    flags.connection = flags.connection.take().or(picked_connection(&policy));
    flags.pin =
        Some(service.supervisor.ask::<Pin>(Request::Pin(caller.clone(), flags.clone())).await?.into());
    flags.timeout = flags.timeout.take().or(limits.timeout_ms.is_none().then(|| TIME_LIMIT.into()));
    flags.base = match wishes.base {
        Some(_) if no_base => {
            return Err(Error::invalid("its policy asks for a worktree", "leave out --no-base"));
        }
        None if no_base || wishes.snapshot || place.git.is_none() => None,
        asked => Some(settle_base(service, &caller, &place, asked).await?),
    };
    let Foreseen { resolved, limits, permission, consulted, .. } = foresee(flags).await?;
    let policy: Report = store.parse(&resolved.policy)?;
    let push = match (push, &flags.base) {
        (false, _) => None,
        (true, None) => {
            return Err(Error::invalid(
                "only a Routine that works in a worktree has a branch to push",
                "leave out --push, or run this in a repository without --no-base",
            ));
        }
        (true, Some(base)) => {
            let found =
                sessions::find_remote(service, &caller, &place, remote, base.trim_start_matches(BRANCHES))
                    .await?;
            Some(Destination { remote: found.name, addresses: found.addresses })
        }
    };
    let stored = keep_variables(&mut caller, consulted, &policy, push.is_some());

    let next_fires = Vec::from_iter(schedule.slots_after(now).take(3));
    let mut routine = Routine {
        id: RoutineId::random(),
        project_id: maia_api::ProjectId::random(),
        name: input.name,
        state: if input.paused { State::Paused } else { State::Active },
        revision: 1,
        expression: Vec::from_iter(input.schedule.expression.split_whitespace()).join(" "),
        timezone: schedule.zone_name().into(),
        in_words: schedule.in_words(),
        next_fire_at: next_fires.first().copied().filter(|_| !input.paused),
        folder: caller.folder.clone(),
        arguments: shown,
        executor,
        model: session.model.clone(),
        base: flags.base.clone(),
        time_limit: Span(Duration::from_millis(limits.timeout_ms.unwrap_or_default())),
        gate,
        push,
        on_failure,
        profile_digest: sha256(&resolved.policy),
        created_at: now,
        created_by: change.actor.clone(),
    };
    refuse_namesake(store, &place, &routine.name)?;
    change.confirm(Effects {
        next_fires: next_fires.iter().map(|it| schedule.spell(*it, "%FT%T%:z")).collect(),
        ..Effects::new(effects::of_creation(
            &routine,
            session.message.as_deref(),
            &policy,
            permission == Some(Permission::Ask),
            &stored,
        ))
    })?;
    change.aim_at(routine.id);
    let terms = Terms { session, caller, place };
    change.commit(|store| {
        routine.project_id = projects::ensure(store, &terms.place)?.id;
        sessions::keep_policy(store, &resolved.policy)?;
        terms.save(store, routine.id)?;
        store.put(&Stored { routine: routine.clone(), last_slot: None })?;
        store.tell(Happening::RoutineCreated, routine.id, Some(routine.project_id))
    })?;
    service.live.scheduler.changed.notify_one();
    Ok(Created { routine, suggestion })
}

/// All that needs no look at the host's files.
fn check(Create { name, schedule: asked, template, .. }: &Create, caller: &Caller) -> Result<Schedule> {
    text::check_name("the name", name)?;
    for (what, command) in [("the gate", &template.gate), ("the command for failures", &template.on_failure)]
    {
        if command
            .as_ref()
            .is_some_and(|it| it.trim().is_empty() || it.contains('\0') || it.len() > LONGEST_COMMAND_BYTES)
        {
            let message = format!("{what} is blank, holds a NUL character, or is longer than 16 KiB");
            return Err(Error::invalid(message, "write a shell command, or name a script"));
        }
    }
    if template.executor.is_some() && template.message.is_none() {
        return Err(Error::invalid("an executor's Routine needs a message", "add --message"));
    } else if template.remote.is_some() && !template.push {
        return Err(Error::invalid("a remote is named, and nothing is pushed", "add --push"));
    }
    let zone =
        asked.timezone.clone().map_or_else(|| host_zone(caller.path("TZ").and_then(Path::to_str)), Ok)?;
    let (schedule, now) = (Schedule::new(&asked.expression, &zone)?, Time::now());
    if schedule.slots_after(now).next().is_none() {
        let message = format!("{:?} never fires", asked.expression);
        return Err(Error::new(Code::RoutineScheduleInvalid, message, "name a day that the month has"));
    }
    let is_paid = template.executor.is_some() && template.gate.is_none();
    if let Some(gap) = is_paid.then(|| schedule.gap_under(LEAST_GAP_FOR_EXECUTOR, now)).flatten() {
        let message =
            format!("it has fires that are {} apart, and an executor without a gate needs 15m", Span(gap));
        return Err(Error::new(Code::RoutineIntervalTooShort, message, "fire less often, or add --gate"));
    }
    Ok(schedule)
}

/// So that a fire never picks another.
fn picked_connection(policy: &Report) -> Option<String> {
    policy.connection.as_ref().map(|it| it.name.clone())
}

/// Unasked, it is the branch that is checked out now. With HEAD, a fire would build on whatever the user was at that night.
async fn settle_base(
    service: &Service,
    caller: &Caller,
    place: &Place,
    asked: Option<String>,
) -> Result<String> {
    let site = Site::claim(service, caller, place, Kind::Snapshot).await?;
    let base = match asked {
        Some(base) => base,
        None => match site.record_refs(None).await?.head {
            // In full, or a tag could take its place.
            Some(Head::Branch(name)) => format!("{BRANCHES}{name}"),
            Some(Head::Detached(commit)) => commit,
            None => "HEAD".into(),
        },
    };
    site.base_commit(&base).await.map(|_| base)
}

/// Drops those that no fire needs. Returns the names of the rest, less those that every Session gets.
fn keep_variables(
    caller: &mut Caller,
    mut consulted: Vec<usize>,
    policy: &Report,
    pushes: bool,
) -> Vec<String> {
    let for_push = || FOR_PUSH.into_iter().filter(|it| pushes && caller.variable(it.as_ref()).is_some());
    let asked_for = policy.environment.iter().filter(|it| !it.origin.starts_with("built in"));
    let names = asked_for.map(|it| it.name.clone()).chain(for_push().map(String::from)).collect();
    FOR_GIT.iter().for_each(|name| _ = caller.variable(name.as_ref()));
    consulted.extend(caller.consulted.take());
    caller.keep_only(&consulted);
    // A device's number can change with a reboot.
    caller.identity = None;
    names
}

fn refuse_namesake(store: &Store, place: &Place, name: &str) -> Result<()> {
    let in_project = "project = (SELECT id FROM projects WHERE root = ?)";
    let filter =
        Filter::default().and("name = ?", [&name]).current(true).and(in_project, [&json(&place.project)]);
    let Some(Stored { routine, .. }) = store.newest(filter)? else { return Ok(()) };
    let message = format!("this Project has a Routine named {name:?} already");
    Err(Error::invalid(message, "choose another name, or disable that one first").about(routine.id))
}

/// By the link that `systemctl enable` makes, and for a user, by lingering.
fn suggest_install(Service { node, .. }: &Service) -> Option<String> {
    let units = [Some(format!("{}.service", node.home.unit_name())), node.containment.unit.clone()];
    let wanted_by = |folder: &Path| units.iter().flatten().any(|unit| folder.join(unit).exists());
    // The user's manager made the link, and a service has the manager's variables. A caller can have others.
    let settings =
        env::var_os("XDG_CONFIG_HOME").map(Into::into).or(env::home_dir().map(|it| it.join(".config")));
    let lingers =
        node.owner_name.as_ref().is_some_and(|it| Path::new("/var/lib/systemd/linger").join(it).exists());
    let is_lasting = wanted_by("/etc/systemd/system/multi-user.target.wants".as_ref())
        || (lingers && settings.is_some_and(|it| wanted_by(&it.join("systemd/user/default.target.wants"))));
    let advice = "after a reboot nothing fires until a command starts the Node. Run `maia node install`, or without systemd have `maia node start` run at boot";
    (!is_lasting).then(|| advice.into())
}
