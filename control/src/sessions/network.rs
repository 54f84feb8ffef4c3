//! `session grant` and `session revoke`. The record has all that a Session may reach, and its keeper is told that.

use maia_api::event::Happening;
use maia_api::network::{Allowance, Grant, Granted, Revoke};
use maia_api::project::{self, Project};
use maia_api::session::{One, Session, State};
use maia_api::{Code, Error, SessionId, Time, word};
use maia_plan::network::{Ports, Rule};
use maia_policy_compiler::{parse_revocation, spell_flag};
use maia_supervisor_protocol::Request;

use super::edit::target;
use super::keeper::Keeper;
use super::record::Kept;
use super::run::Recipe;
use super::steering::{carry_out, instruct, until_answered};
use crate::change::Change;
use crate::preview::Effects;
use crate::service::Service;
use crate::store::{Durability, Store};
use crate::{Result, grants};

/// In one command.
const MOST_RULES: usize = 100;
/// That a running Session or a Project can come to have.
const MOST_GRANTED: usize = 4096;
/// Of those. It is half of what a launch takes, so that grants alone never keep one from starting.
const MOST_ADDRESSES: usize = 256;

fn check_count(rules: &[String]) -> Result<()> {
    if (1..=MOST_RULES).contains(&rules.len()) {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{} hosts are named", rules.len()),
        format!("name 1 to {MOST_RULES}, each with --net"),
    ))
}

fn allowances(session: &mut Session) -> Option<&mut Vec<Allowance>> {
    let is_live = matches!(session.state, State::Running | State::Paused | State::Stopping);
    session.enforcement.as_mut().filter(|_| is_live).map(|enforcement| &mut enforcement.network)
}

fn not_running(session: &Session, next_step: &str) -> Error {
    Error::new(Code::WrongState, format!("{} is {}", session.id, word(session.state)), next_step)
}

/// For the Session's later runs.
fn edit_flags(store: &Store, id: SessionId, edit: impl FnOnce(&mut Vec<String>)) -> Result<()> {
    let Some(mut recipe) = Recipe::of(store, id)? else { return Ok(()) };
    edit(&mut recipe.flags.net);
    recipe.save(store, id)
}

pub(crate) async fn grant(change: &Change<'_>, input: Grant) -> Result<Granted> {
    let (service, turn) = (change.service, change.service.supervisor.turn().await);
    if change.earlier().is_none() {
        check_count(&input.net)?;
        if input.duration.is_some_and(|it| input.remember || it.0.as_secs() == 0) {
            return Err(Error::invalid(
                "--for takes a second or more, and no --remember",
                "choose one of them",
            ));
        }
        let rules: Vec<Rule> = turn.ask(Request::CheckHosts(input.net.clone()), Vec::new()).await?;
        add(change, target(change, &input.session, input.expected_revision)?, &rules, &input)?;
    }
    grants::publish(turn, &service.store).await?;
    let kept: Kept = service.store.get(change.target())?;
    let remembered = grants::hosts_of(&service.store, kept.session.project_id)?;
    Ok(Granted { session: carry_out(service, kept.session).await?.session, remembered })
}

fn add(change: &Change, mut kept: Kept, rules: &[Rule], input: &Grant) -> Result<()> {
    let (store, id) = (&change.service.store, kept.session.id);
    let project: Project = store.get(kept.session.project_id)?;
    let held = allowances(&mut kept.session).map(|all| all.clone());
    if held.is_none() && !input.remember {
        return Err(not_running(
            &kept.session,
            "grant it while it runs, or add --remember to give it to the whole Project",
        ));
    }
    let remembered = grants::hosts_of(store, project.id)?;
    let remembered = remembered.iter().filter_map(|it| it.subject.host());
    let own = held.iter().flatten().filter(|it| it.is_in_force() && it.grant_id.is_none()).map(|it| &it.rule);
    let all: Vec<_> = remembered.chain(own).chain(rules).collect();
    if all.len() > MOST_GRANTED
        || Ports::default().standing_listeners(all.into_iter()).len() > 2 * MOST_ADDRESSES
    {
        let message =
            format!("that would be more than {MOST_GRANTED} rules, or {MOST_ADDRESSES} for addresses");
        return Err(Error::invalid(message, "revoke some, or name a whole domain with *."));
    }
    let term = input.duration.map_or("from now on".into(), |duration| format!("for {duration}"));
    let mut lines = Vec::from_iter(held.map(|_| format!("Let {id} connect, {term}, to:")));
    lines.extend(
        input.remember.then(|| format!("Let every later Session in {} connect to:", project.root.display())),
    );
    let lines =
        lines.into_iter().flat_map(|lead| [lead].into_iter().chain(rules.iter().map(|it| format!("  {it}"))));
    change.confirm(Effects::new(lines.collect()))?;

    change.commit(|store| {
        let expires_at = input.duration.map(|duration| Time(Time::now().0 + duration.0.as_millis() as u64));
        for rule in rules {
            let grant_id = input.remember.then(|| grants::remember(change, &project, rule)).transpose()?;
            let origin = grant_id.map_or(format!("granted at {}", Time::now()), |id| id.to_string());
            if let Some(all) = allowances(&mut kept.session) {
                // A time limit does not cut short what has none.
                let is_replaced = |it: &Allowance| {
                    it.rule == *rule
                        && it.grant_id == grant_id
                        && (it.expires_at.is_some() || expires_at.is_none())
                };
                all.retain(|it| it.is_in_force() && !is_replaced(it));
                all.push(Allowance { rule: rule.clone(), origin, grant_id, expires_at });
            }
        }
        if expires_at.is_none() {
            // A flag would outrank what is remembered, so one with another pin must go.
            let is_stale = |old: Rule| {
                rules.iter().any(|new| {
                    (&new.hosts, new.port) == (&old.hosts, old.port) && (!input.remember || *new != old)
                })
            };
            edit_flags(store, id, |flags| {
                flags.retain(|flag| !flag.parse().is_ok_and(is_stale));
                flags.extend(rules.iter().filter(|_| !input.remember).map(Rule::to_string));
            })?;
        }
        kept.save(store, Happening::SessionGranted)
    })
}

/// With no port or pin, a pattern is about all.
fn takes(pattern: &Rule, rule: &Rule) -> bool {
    overlaps(pattern, rule)
        && pattern.hosts.cover(&rule.hosts)
        && pattern.port.is_none_or(|port| rule.ports() == [port])
}

fn overlaps(pattern: &Rule, rule: &Rule) -> bool {
    (rule.hosts.cover(&pattern.hosts) || pattern.hosts.cover(&rule.hosts))
        && pattern.port.is_none_or(|port| rule.ports().contains(&port))
        && (pattern.pin.is_none() || pattern.pin == rule.pin)
}

pub(crate) async fn revoke(change: &Change<'_>, input: Revoke) -> Result<One> {
    let mut kept = target(change, &input.session, input.expected_revision)?;
    if change.earlier().is_some() {
        return carry_out(change.service, kept.session).await;
    }
    check_count(&input.net)?;
    let (id, patterns) = (kept.session.id, parse_revocation(&input.net)?);
    let is_taken = |rule: &Rule| patterns.iter().any(|pattern| takes(pattern, rule));
    let held = match allowances(&mut kept.session).map(std::mem::take) {
        Some(all) => all,
        None if kept.session.state.has_ended()
            && let Some(recipe) = Recipe::of(&change.service.store, id)? =>
        {
            let allowance =
                |rule| Allowance { rule, origin: "its flags".into(), grant_id: None, expires_at: None };
            recipe.flags.net.iter().flat_map(|flag| flag.parse()).map(allowance).collect()
        }
        None => {
            return Err(not_running(
                &kept.session,
                "`maia project grant revoke` takes back what is remembered",
            ));
        }
    };
    let (taken, left): (Vec<_>, Vec<_>) =
        held.into_iter().filter(Allowance::is_in_force).partition(|it| is_taken(&it.rule));
    for pattern in &patterns {
        if let Some(Allowance { rule, origin, .. }) = left.iter().find(|it| overlaps(pattern, &it.rule)) {
            let message = format!("{pattern} would still be allowed, by {rule} ({origin})");
            let next_step = format!(
                "revoke that too, with {}, and grant what it should keep",
                spell_flag("net", &rule.to_string())
            );
            return Err(Error::invalid(message, next_step));
        } else if !taken.iter().any(|it| takes(pattern, &it.rule)) {
            return Err(Error::new(
                Code::NotFound,
                format!("{id} has no rule for {pattern}"),
                "`maia session show` lists them",
            ));
        }
    }
    if kept.session.state.has_ended() {
        let is_in_the_way = |it: &project::Grant| {
            it.subject.host().is_some_and(|net| patterns.iter().any(|pattern| overlaps(pattern, net)))
        };
        if let Some(grant) =
            grants::hosts_of(&change.service.store, kept.session.project_id)?.into_iter().find(is_in_the_way)
        {
            let message =
                format!("its next run would still get {}, which the Project remembers", grant.subject);
            return Err(Error::invalid(
                message,
                format!("first run `maia project grant revoke {}`", grant.id),
            ));
        }
    }
    let mut lines = vec![format!("Take from {id}, and close its connections to:")];
    lines.extend(taken.iter().map(|it| format!("  {} ({})", it.rule, it.origin)));
    lines.push("A later run gets again what a profile gives, or the Project remembers".into());
    change.confirm(Effects::new(lines))?;
    if let Some(all) = allowances(&mut kept.session) {
        *all = left;
    }
    change.commit(|store| {
        edit_flags(store, id, |flags| flags.retain(|flag| flag.parse().is_ok_and(|it| !is_taken(&it))))?;
        kept.save(store, Happening::SessionRevoked)
    })?;
    carry_out(change.service, kept.session).await
}

/// Takes from a Session what it has by grants of the Project's that have been revoked since.
pub(super) fn withdraw_revoked(service: &Service, id: SessionId, keeper: &Keeper) -> Result<()> {
    let (store, mut kept): (_, Kept) = (&service.store, service.store.get(id)?);
    let Some(all) = allowances(&mut kept.session) else { return Ok(()) };
    let mut revoked = Vec::new();
    for grant in all.iter().filter_map(|it| it.grant_id) {
        revoked.extend(store.get::<project::Grant>(grant)?.revoked_at.map(|_| Some(grant)));
    }
    if revoked.is_empty() {
        return Ok(());
    }
    all.retain(|it| !revoked.contains(&it.grant_id));
    instruct(keeper, &kept.session);
    service.write(Durability::Written, |store| kept.save(store, Happening::SessionRevoked))
}

/// Returns once every keeper has closed the connections.
pub(crate) async fn withdraw_everywhere(service: &Service) -> Result<()> {
    let keepers = service.live.keepers.borrow().clone();
    keepers.iter().try_for_each(|(id, keeper)| withdraw_revoked(service, *id, keeper))?;
    for (id, keeper) in keepers {
        until_answered(service, id, &keeper).await?;
    }
    Ok(())
}
