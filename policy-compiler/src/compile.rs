//! Combines the profile, the repository's narrowing, the flags and the ceiling into one policy.

use std::path::PathBuf;

use maia_plan::agent::{Provisions, Role};
use maia_plan::{Bytes, Origin, Plan, Wishes};

use crate::agent::{AgentRules, settle_agent};
use crate::ceiling::Ceiling;
use crate::chain::Chain;
use crate::diagnostic::Diagnostics;
use crate::environment::{self, Environment};
use crate::file_rules::FileRules;
use crate::files::{Asked, settle_files};
use crate::flags::{Flags, flag_origin};
use crate::host::{Facts, Host};
use crate::limits::{self, LimitRules, LimitSources};
use crate::mounts;
use crate::narrowing::gather_narrowings;
use crate::network::settle_network;
use crate::pin::{Pin, Shelf};
use crate::profile::{MAX_RULES, too_many_rules};
use crate::resolve::Context;
use crate::terminal::{TerminalRules, settle_terminal};

/// A compiled policy: the plan, and the reasons behind it.
#[derive(Debug, Clone)]
pub struct Policy {
    pub(crate) profile_name: String,
    pub(crate) workspace: PathBuf,
    pub(crate) sources: Vec<(PathBuf, String)>,
    pub(crate) files: FileRules,
    pub(crate) environment: Environment,
    pub(crate) limits: LimitRules,
    pub(crate) terminal: TerminalRules,
    pub(crate) agent: AgentRules,
    pub(crate) role: Option<Role>,
    pub plan: Plan,
    /// With it, the same flags get the same profiles, whatever becomes of their files.
    pub pin: Pin,
}

pub fn compile(host: &dyn Host, facts: &Facts, flags: &Flags) -> Result<Policy, Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    let pinned = flags.pin.as_ref().map(|pin| {
        let remembered = facts.remembered.iter().filter(|(_, id)| pin.has_grant(id)).cloned().collect();
        Facts { remembered, ..facts.clone() }
    });
    let facts = pinned.as_ref().unwrap_or(facts);
    match compile_with(Context { host, facts }, flags, &mut diagnostics) {
        Some(policy) if diagnostics.is_empty() => Ok(policy),
        _ => Err(diagnostics),
    }
}

fn compile_with(context: Context, flags: &Flags, diagnostics: &mut Diagnostics) -> Option<Policy> {
    let facts = context.facts;
    let ceiling = Ceiling::load(context, diagnostics);
    let flagged = flags.to_profile(diagnostics);
    let shelf = Shelf::new(context.host, flags.pin.as_deref());
    let on_shelf = Context { host: &shelf, facts };
    let mut chain = Chain::follow(on_shelf, flagged.extends.as_ref(), &facts.folder, diagnostics);
    if chain.rule_count() + flagged.rule_count() > MAX_RULES {
        diagnostics.push(&Origin::BuiltIn("the flags"), too_many_rules());
        return None;
    }
    let narrowings = gather_narrowings(context, on_shelf, &mut chain, diagnostics);
    let asked = Asked { chain: &chain, narrowings: &narrowings, flagged: &flagged, ceiling: &ceiling };
    let admitted = || narrowings.iter().filter(|it| it.is_admitted()).map(|it| &it.profile);
    // The last rule for a name wins, and the user's own come last.
    let variables: Vec<_> =
        admitted().chain([&chain.trusted, &flagged]).flat_map(|it| &it.variables).collect();
    let agent = settle_agent(facts, asked, (flags, &variables), diagnostics);
    let (mut files, located) = settle_files(context, asked, (flags, &variables), diagnostics)?;
    let has_home_apart = files.provide(&agent, flags.fit);
    let mut environment =
        environment::build(context, located, &variables, &ceiling.profile.variables, diagnostics);
    environment::provide(&mut environment, &agent, diagnostics);
    let network = settle_network(context, asked, &agent, diagnostics);
    let terminal = settle_terminal(asked, diagnostics);
    let no_limits = flags.no_limits.then(|| flag_origin("no-limits", ""));
    let sources = LimitSources {
        profile: &chain.trusted.limits,
        admitted: admitted().map(|profile| &profile.limits).collect(),
        repositories: narrowings.iter().map(|narrowing| &narrowing.profile.limits).collect(),
        flags: &flagged.limits,
        no_limits: no_limits.as_ref(),
        ceiling: &ceiling.profile.limits,
    };
    let limits = limits::combine(&sources, facts.memory_bytes, diagnostics);
    if !diagnostics.is_empty() {
        return None;
    }

    let plan = Plan {
        mounts: Vec::new(),
        network,
        limits: limits::to_plan(&limits),
        terminal: terminal.iter().map(|(right, _)| *right).collect(),
        provisions: Provisions {
            account: agent.connection.as_ref().map(|(account, _)| account.clone()),
            token_variables: agent.token_variables.clone(),
            permission: agent.permission.as_ref().map(|(permission, _)| *permission),
            has_home_apart,
        },
        environment: environment
            .iter()
            .map(|(name, (value, _))| (Bytes::from(name), Bytes::from(value)))
            .collect(),
        folder: facts.folder.clone(),
        report: String::new(),
        summary: String::new(),
        vacancies: files.protections.vacancies.clone(),
        wishes: wishes(facts, asked),
        git_fallback: files.protections.git_fallback.clone(),
    };
    let profile_name =
        flags.execution_profile.as_ref().map_or(chain.base.name().into(), |it| it.display().to_string());
    let (workspace, sources) = (facts.workspace.root.clone(), chain.sources);
    let mut policy = Policy {
        profile_name,
        workspace,
        sources,
        files,
        environment,
        limits,
        terminal,
        agent,
        role: flags.role,
        plan,
        pin: shelf.into_pin(facts.remembered.iter().map(|(_, id)| id.clone()).collect()),
    };
    let report = policy.report();
    policy.plan.report = serde_json::to_string_pretty(&report).expect("a report is plain data");
    policy.plan.summary = report.summary();
    policy.plan.mounts = mounts::lay_out(context, &policy.files, &policy.plan.report);
    Some(policy)
}

/// A repository's profile may have them too: they give a Session nothing that it would not have had.
fn wishes(facts: &Facts, Asked { chain, narrowings, flagged, ceiling }: Asked) -> Wishes {
    let profiles =
        || [&ceiling.profile, &chain.trusted].into_iter().chain(narrowings.iter().map(|it| &it.profile));
    // A profile's wish for a worktree has come true in one.
    let base = profiles().find_map(|it| it.base.clone()).filter(|_| facts.workspace.made.is_none());
    let snapshot = flagged.snapshot.or(profiles().find_map(|it| it.snapshot));
    Wishes { base: flagged.base.clone().or(base), snapshot: snapshot.unwrap_or_default() }
}
