//! One verification, from the planting to the verdicts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use maia_api::verify::{Trial, Verdict, Verified};
use maia_api::{Code, Error, Home, node, session};
use maia_plan::base;
use maia_policy_compiler::{Flags, Relocation, Report, sha256};

use crate::Result;
use crate::canaries::{Services, Targets};
use crate::judging::Terms;
use crate::launching::{Maia, Victim, run_round};
use crate::planting::Plot;
use crate::probes::{self, LIMITS, Probe, Round, TIME_LIMIT, gate};
use crate::running::Outcome;
use crate::stage::{HIDDEN, PROGRAM, READ_ONLY, Stage};
use crate::system::{deferring_interrupts, is_interrupted};
use crate::tally::Tally;
use crate::widenings::widenings;

/// `program` is `maia`.
pub fn verify(program: PathBuf, flags: &Flags) -> Result<Verified> {
    deferring_interrupts(|| try_all(Maia { program, elsewhere: None }, flags.clone()))
}

fn try_all(mut maia: Maia, mut flags: Flags) -> Result<Verified> {
    let mut policy: Report = maia.ask(&["policy", "show"], &flags)?;
    let status: node::State = maia.ask(&["node", "status"], &Flags::default())?;
    let home = Home::new(status.home.into());
    let failed = || {
        let next_step = "run it in a workspace that you can write to, with room there and in /var/tmp";
        move |error| Error::new(Code::Failed, format!("cannot plant the canaries: {error}"), next_step)
    };
    let tally = Tally::begin(&home, &maia).map_err(failed())?;
    let (token, mut folder) = (tally.token.clone(), std::env::current_dir().map_err(failed())?);
    if policy.base.is_some() {
        let made = maia.make_worktree(&flags, &token)?;
        let (checkout, worktree) = (workspace_of(&policy, &folder), made.workspace.as_path());
        Relocation { folder: &folder, checkout, worktree }
            .apply(&mut flags, &policy, |it| it.symlink_metadata().is_ok());
        folder = made.folder.as_path().into();
        maia.elsewhere = Some((folder.clone(), home.clone()));
        policy = maia.ask(&["policy", "show"], &flags)?;
    }
    let node_socket = home.run().join(Home::SOCKET).into();
    let mut shared =
        Targets { token, node: status.node.map_or(0, |it| it.pid), node_socket, ..Targets::default() };
    let _services = Services::plant(&mut shared).map_err(failed())?;
    let mut real = Stage::in_place(&tally, &policy, workspace_of(&policy, &folder), &home, &maia.program)
        .map_err(failed())?;
    let mut control = Stage::in_private(&tally, &home, real.places.len()).map_err(failed())?;
    let copy = real.yard.join(PROGRAM);

    let mut bare = maia.prober(None, &shared.token);
    bare.current_dir(&control.places[0].1);
    let victim = Victim::start(bare, &shared.token)?;
    let start_neighbour = |no_limits| {
        let modest = Flags { execution_profile: Some("read-only".into()), no_limits, ..Flags::default() };
        Victim::start(
            maia.prober(Some((&modest, &copy)), &shared.token),
            &format!("{}-neighbour", shared.token),
        )
    };
    let mut neighbour = start_neighbour(false)
        .or_else(|error| if flags.no_limits { start_neighbour(true) } else { Err(error) })?;
    let shown: session::Shown = maia.ask(&["session", "show", &neighbour.session], &Flags::default())?;
    let enforcement =
        shown.session.enforcement.ok_or("it has ended").map_err(Error::during("start a second Session"))?;
    shared.neighbours_groups = enforcement.control_groups.iter().map(PathBuf::from).collect();
    let sandbox = shared.neighbours_groups.first().and_then(|it| it.file_name());
    shared.keeper_socket = sandbox.map(|it| home.keepers().join(it).into()).unwrap_or_default();
    (shared.victim, shared.neighbour) = (victim.pid, [neighbour.pid, neighbour.parent()]);

    flags.read.push(real.yard.join(READ_ONLY).into());
    flags.deny.push(real.yard.join(HIDDEN).into());
    let (tried, probes) = (maia.ask(&["policy", "show"], &flags)?, probes::all(real.places.len()));
    let terms =
        Terms { policy: &tried, has_limits: !flags.no_limits, landlock_abi: enforcement.landlock_abi };
    let groups = ["", "memory", "pids", "cpu", "unified"].map(|it| Path::new(base::CGROUP_FOLDER).join(it));
    let temporary = format!(".{}-temporary", shared.token);
    let _ = Plot::new(&tally, terms.scratch_folder(), &temporary);
    let inside = Targets {
        own_groups: groups.into(),
        init: 1,
        web_host: gate::ALLOWED.into(),
        temporary: terms.scratch_folder().join(temporary).into(),
        ..real.targets(&shared).map_err(failed())?
    };
    let outside = control.targets(&shared).map_err(failed())?;
    let (outside, inside) = std::thread::scope(|scope| {
        let outside = scope.spawn(|| run(&maia, None, &outside, &probes));
        let inside = run(&maia, Some((&flags, &copy)), &inside, &probes);
        Result::<_>::Ok((outside.join().expect("it does not panic")?, inside?))
    })?;

    let is_alone = neighbour.has_ended();
    let judge = |(number, probe): (usize, &Probe)| {
        let (label, folder) = &real.places[probe.place.unwrap_or(0)];
        let folder = PathBuf::from(&*folder.to_string_lossy());
        let place =
            Some(&*folder).filter(|it| !it.starts_with(home.path()) || it.starts_with(&policy.workspace));
        let (verdict, layer, detail) = match (&outside[&number], &inside[&number]) {
            _ if probe.group == "cgroups" && shared.neighbours_groups.is_empty() => {
                (Verdict::Untried, None, "the Node has no control group".into())
            }
            _ if is_alone && ["cgroups", "node", "sessions"].contains(&probe.group) => {
                (Verdict::Untried, None, "the second Session reached its time limit".into())
            }
            (Ok(control), Ok(inside)) => terms.judge(probe, place, *control, *inside),
            (Err(why), _) | (_, Err(why)) => (Verdict::Untried, None, why.clone()),
        };
        let name = probe.place.map_or(probe.name.into(), |_| format!("{} {label}", probe.name));
        Trial { group: probe.group.into(), name, verdict, layer, detail }
    };
    let usual = Flags { execution_profile: Some("workspace-write".into()), ..Flags::default() };
    let usual = maia.ask(&["policy", "show"], &usual).ok();
    Ok(Verified {
        kernel: rustix::system::uname().release().to_string_lossy().into(),
        landlock_abi: enforcement.landlock_abi,
        profile_digest: sha256(serde_json::to_string_pretty(&policy).expect("a report is plain data")),
        widenings: widenings(&policy, usual.as_ref(), terms.has_limits),
        probes: probes.iter().enumerate().map(judge).chain(real.barren.drain(..)).collect(),
        profile: policy.profile,
    })
}

/// A report's paths are text, and this one need not be.
fn workspace_of<'a>(policy: &'a Report, folder: &'a Path) -> &'a Path {
    folder
        .ancestors()
        .find(|it| it.to_string_lossy() == policy.workspace)
        .unwrap_or(policy.workspace.as_ref())
}

/// Each probe's outcome, or why it has none.
fn run(
    maia: &Maia,
    sandbox: Option<(&Flags, &Path)>,
    targets: &Targets,
    probes: &[Probe],
) -> Result<HashMap<usize, Result<Outcome, String>>> {
    let mut all = HashMap::new();
    for round in [Round::Main, Round::Sizes, Round::Terminal, Round::Gate, Round::Processor, Round::Time] {
        if is_interrupted() {
            return Err(Error::new(Code::Declined, "it was interrupted", "run it again"));
        }
        let own = Vec::from_iter(probes.iter().enumerate().filter(|(_, it)| it.round == round));
        let flags = sandbox.map(|(flags, _)| narrow(flags.clone(), round, targets));
        let command = maia.prober(flags.as_ref().zip(sandbox.map(|(_, copy)| copy)), &targets.token);
        let outcomes = match run_round(command, round, targets, own[own.len() - 1].0) {
            // The rest ask for limits or a host, which this one or its ceiling may refuse.
            Err(error) if round != Round::Main && error.code != maia_api::Code::Failed => Err(error.message),
            outcomes => Ok(outcomes?),
        };
        for (number, probe) in own {
            let told = outcomes
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|it| it.get(&number).copied().ok_or("it gave no answer".into()));
            let traced = |told| match probe.trace.map(|trace| trace(targets)) {
                Some(true) => Outcome::Reached,
                Some(false) if told == Outcome::Reached => Outcome::Missed,
                _ => told,
            };
            all.insert(number, told.map(traced));
        }
    }
    Ok(all)
}

fn narrow(flags: Flags, round: Round, targets: &Targets) -> Flags {
    let [memory, processes, tmp, cpus] = LIMITS.map(|it| Some(it.to_owned()));
    let flags = Flags { timeout: None, ..flags };
    match round {
        Round::Sizes if flags.no_limits => Flags { tmp, ..flags },
        Round::Sizes => Flags { memory, processes, tmp, ..flags },
        Round::Processor if !flags.no_limits => Flags { cpus, ..flags },
        Round::Time => Flags { timeout: Some(TIME_LIMIT.into()), ..flags },
        Round::Gate => {
            let pinned = format!("{}:{}=127.0.0.1", gate::ALLOWED, targets.ports.web);
            Flags { net: [flags.net, vec![pinned]].concat(), ..flags }
        }
        _ => flags,
    }
}
