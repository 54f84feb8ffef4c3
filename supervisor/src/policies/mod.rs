//! Gathers the facts about a caller, and has the policy compiler answer for them.

mod starter;

use std::fs::{self};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maia_api::policy::{Explain, Suggest};
use maia_api::{Caller, Code, Error, Home};
use maia_plan::agent::Account;
use maia_plan::network::Rule;
use maia_plan::{Bytes, Limits, LiveLimits, MountKind, Plan};
use maia_policy_compiler::{
    self as compiler, Errand, Explanation, Facts, Flags, ListedProfile, Report, Settings, Suggestions,
    Workspace,
};
use maia_sandbox::{cgroups, wall};
use maia_supervisor_protocol::{Examined, GitPlace, Grants, Place};

use crate::host::files::{Files, Findings};
use crate::host::ledger::{Fact, Ledger};
use crate::host::memo::{Memo, Witness};
use crate::host::users::Users;
use crate::host::{disk, own_names, stand_ins, vacancies, workspace};

/// Stands for the workspace in questions that need none, when they are asked outside any.
const NO_WORKSPACE: &str = "/WORKSPACE";

pub(crate) struct Policies {
    home: Home,
    pub(crate) ledger: Ledger,
    pub(crate) findings: Findings,
    memo: Memo,
    /// Control keeps them, and sends them all after each change.
    pub(crate) grants: Grants,
    pub(crate) users: Users,
    memory_bytes: u64,
    landlock_abi: u32,
    pub(crate) has_fuse: bool,
    program: Option<PathBuf>,
}

/// Where a caller is, as far as that can be known without their policy.
pub(crate) struct Situation {
    pub(crate) facts: Facts,
    /// The unused id to run as, under root.
    pub(crate) user: Option<u32>,
}

impl Situation {
    pub(crate) fn place(&self) -> Place {
        place_of(&self.facts.workspace)
    }
}

fn place_of(workspace: &Workspace) -> Place {
    // Only a linked worktree's git folder is another work tree's `.git`. A submodule's lies deeper.
    let main = workspace.git_folder.as_deref().filter(|it| it.ends_with(".git")).and_then(Path::parent);
    let project = workspace.made.as_ref().map(|made| &*made.project).or(main).unwrap_or(&workspace.root);
    let dot_git =
        Some(workspace.root.join(".git")).filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir()));
    let git = workspace
        .claimed_git_folder
        .as_ref()
        .zip(workspace.git_folder.as_ref())
        .or(dot_git.as_ref().zip(dot_git.as_ref()));
    Place {
        workspace: (&workspace.root).into(),
        project: project.into(),
        checkout: workspace.checkout().into(),
        git: git.map(|(own, common)| GitPlace { own: own.into(), common: common.into() }),
    }
}

impl Policies {
    pub(crate) fn new(home: &Home) -> Result<Self, Error> {
        Ok(Self {
            home: home.clone(),
            ledger: Ledger::read(home)?,
            findings: Findings::default(),
            memo: Memo::default(),
            grants: Grants::default(),
            users: Users::new(home),
            memory_bytes: cgroups::Bounds::find().memory_bytes(),
            landlock_abi: wall::abi().unwrap_or_default(),
            has_fuse: false,
            program: Home::program(),
        })
    }

    pub(crate) fn read_settings(&self) -> Result<Settings, Error> {
        let own = std::env::vars_os().map(|(name, value)| (name.into(), value.into()));
        let caller = Caller { folder: "/".into(), environment: own.collect(), ..Caller::default() };
        compiler::check_variable_names(caller.environment.iter().map(|(name, _)| name.to_string_lossy()))?;
        disk::inquiry(|| Ok(compiler::read_settings(&self.files(&caller), &self.facts_about(&caller))?))
    }

    pub(crate) fn default_limits(&self) -> Limits {
        compiler::default_limits(self.memory_bytes)
    }

    fn files<'a>(&'a self, caller: &'a Caller) -> Files<'a> {
        Files { caller, ledger: &self.ledger, findings: &self.findings, admissions: &self.grants.admissions }
    }

    /// With no workspace yet.
    fn facts_about(&self, caller: &Caller) -> Facts {
        Facts {
            folder: caller.folder.0.clone().into(),
            home: caller.path("HOME").unwrap_or(self.users.owner_home()).into(),
            workspace: Workspace { root: NO_WORKSPACE.into(), ..Workspace::default() },
            state: self.home.path().into(),
            identity: self.users.identity(),
            user_name: self.users.session_name().into(),
            memory_bytes: self.memory_bytes,
            landlock_abi: self.landlock_abi,
            stand_ins: Vec::new(),
            named_files: Vec::new(),
            own_names: Vec::new(),
            remembered: Vec::new(),
            has_fuse: self.has_fuse,
            offers: self.grants.connections.iter().map(|(offer, _)| offer.clone()).collect(),
            program: self.program.clone(),
        }
    }

    fn find_workspace(&self, facts: &Facts) -> Result<Workspace, Error> {
        workspace::find(&facts.folder, [&facts.home, self.users.owner_home()], &facts.state, &self.ledger)
    }

    fn facts_anywhere(&self, caller: &Caller) -> Facts {
        let facts = self.facts_about(caller);
        match self.find_workspace(&facts) {
            Ok(workspace) => Facts { workspace, ..facts },
            Err(_) => Facts { folder: NO_WORKSPACE.into(), ..facts },
        }
    }

    fn facts_in_workspace(&self, caller: &Caller) -> Result<Facts, Error> {
        check_folder(caller)?;
        let facts = self.facts_about(caller);
        Ok(Facts { workspace: disk::inquiry(|| self.find_workspace(&facts))?, ..facts })
    }

    pub(crate) fn locate(&self, caller: &Caller) -> Result<Place, Error> {
        Ok(place_of(&self.facts_in_workspace(caller)?.workspace))
    }

    pub(crate) fn situate(&mut self, caller: &Caller) -> Result<Situation, Error> {
        let mut facts = self.facts_in_workspace(caller)?;
        let user = self.users.for_workspace(facts.workspace.checkout())?;
        disk::inquiry(|| {
            stand_ins::add(&mut facts, caller, &self.ledger, self.users.ids(user));
            own_names::add(&mut facts);
            Ok(())
        })?;
        let project = place_of(&facts.workspace).project;
        let remembered = self.grants.hosts.iter().filter(|it| it.project == project);
        facts.remembered = remembered.map(|it| (it.rule.clone(), it.id.to_string())).collect();
        let lobbies = self.home.path().join(Account::LOBBY);
        for (offer, (_, roots)) in facts.offers.iter_mut().zip(&self.grants.connections) {
            offer.is_granted =
                roots.contains(&project) || project.as_path() == lobbies.join(&offer.account.name);
        }
        Ok(Situation { facts, user })
    }

    pub(crate) fn plan(&mut self, caller: &Caller, facts: &Facts, flags: &Flags) -> Result<Rc<Plan>, Error> {
        let files = Files {
            caller,
            ledger: &self.ledger,
            findings: &self.findings,
            admissions: &self.grants.admissions,
        };
        let mut compile = || disk::inquiry(|| Ok(self.memo.plan(&files, facts, flags)?));
        let plan = compile()?;
        if plan.vacancies.is_empty() {
            return Ok(plan);
        }
        for (path, vacancy) in &plan.vacancies {
            vacancies::fill(path, *vacancy)
                .map_err(Error::during(format_args!("make {}, which git heeds", path.display())))?;
        }
        let changing = || {
            Error::new(Code::Failed, "a path that git heeds was removed as soon as it was made", "try again")
        };
        Some(compile()?).filter(|plan| plan.vacancies.is_empty()).ok_or_else(changing)
    }

    pub(crate) fn plan_errand(
        &self,
        caller: &Caller,
        facts: &Facts,
        errand: Errand,
        limits: Limits,
    ) -> Rc<Plan> {
        errand.plan(&Witness::new(&self.files(caller)), facts, limits).into()
    }

    /// Notes what the Session will be able to change, before it can.
    pub(crate) fn note_launch(&mut self, facts: &Facts, plan: &Plan) -> Result<(), Error> {
        let writable = plan.mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Write { .. }));
        let git_folder = facts.workspace.git_folder.as_deref().map(|folder| (Fact::GitFolder, folder));
        let writable = writable.map(|mount| (Fact::Writable, &*mount.path));
        disk::inquiry(|| {
            let root = &*facts.workspace.root;
            let work_tree = workspace::has_git(root).then_some((Fact::WorkTree, root));
            self.ledger.add(work_tree.into_iter().chain(git_folder).chain(writable))
        })
    }

    pub(crate) fn change_limits(&self, flags: &Flags) -> Result<LiveLimits, Error> {
        let caller = Caller { folder: "/".into(), ..Caller::default() };
        Ok(compiler::change_limits(&self.files(&caller), &self.facts_about(&caller), flags)?)
    }

    pub(crate) fn check_hosts(&self, rules: &[String]) -> Result<Vec<Rule>, Error> {
        let caller = Caller { folder: "/".into(), ..Caller::default() };
        let mut facts = self.facts_about(&caller);
        own_names::add(&mut facts);
        Ok(compiler::check_grant(&self.files(&caller), &facts, rules)?)
    }

    pub(crate) fn list(&self, caller: &Caller) -> Vec<ListedProfile> {
        compiler::list_profiles(&self.files(caller), &self.facts_anywhere(caller))
    }

    pub(crate) fn compile(&mut self, caller: &Caller, flags: &Flags) -> Result<compiler::Policy, Error> {
        let facts = self.situate(caller)?.facts;
        disk::inquiry(|| Ok(compiler::compile(&Witness::new(&self.files(caller)), &facts, flags)?))
    }

    pub(crate) fn check(&self, caller: &Caller, profile: Bytes) -> Result<Report, Error> {
        let profile = file_named(caller, &profile).map_or(profile, Bytes::from);
        let flags = Flags { execution_profile: Some(profile), ..Flags::default() };
        Ok(compiler::compile(&Witness::new(&self.files(caller)), &self.facts_anywhere(caller), &flags)?
            .report())
    }

    /// A file among a work tree's profiles is admitted for that work tree, wherever the caller is.
    pub(crate) fn examine(&self, mut caller: Caller, profile: Bytes) -> Result<Examined, Error> {
        let file = file_named(&caller, &profile);
        let real = file.as_ref().and_then(|file| fs::canonicalize(file).ok());
        if let Some(root) = real.as_deref().and_then(compiler::work_tree_of_profile) {
            (caller.folder, caller.identity) = (root.into(), None);
        }
        let facts = self.facts_in_workspace(&caller)?;
        let name = file.as_deref().unwrap_or(profile.as_path());
        let admission = compiler::examine(&Witness::new(&self.files(&caller)), &facts, name)?;
        Ok(Examined { place: place_of(&facts.workspace), admission })
    }

    pub(crate) fn explain(&mut self, caller: &Caller, question: &Explain) -> Result<Explanation, Error> {
        let Explain { policy: flags, operation, path } = question;
        let facts = self.situate(caller)?.facts;
        let files = self.files(caller);
        let host = Witness::new(&files);
        Ok(compiler::compile(&host, &facts, flags)?.explain(&host, &facts, *operation, path.as_path())?)
    }

    pub(crate) fn suggest(&mut self, caller: &Caller, question: &Suggest) -> Result<Suggestions, Error> {
        if question.paths.len() > compiler::MOST_MISSES
            || question.paths.iter().any(|it| it.path.as_encoded_bytes().contains(&0))
        {
            let next_step = format!("give at most {}, with no NUL character", compiler::MOST_MISSES);
            return Err(Error::invalid("these paths cannot be looked at", next_step));
        }
        let facts = self.situate(caller)?.facts;
        let files = self.files(caller);
        let host = Witness::new(&files);
        Ok(compiler::compile(&host, &facts, &question.policy)?.suggest(&host, &facts, &question.paths))
    }
}

/// The file that `profile` names, unless it is a name for the compiler to look up.
fn file_named(caller: &Caller, profile: &Bytes) -> Option<PathBuf> {
    let file = caller.folder.as_path().join(&profile.0);
    let is_file = file.is_file() || profile.as_encoded_bytes().contains(&b'/');
    (is_file && !profile.as_path().starts_with("~")).then_some(file)
}

fn check_folder(caller: &Caller) -> Result<(), Error> {
    let folder = Path::new(&caller.folder.0);
    let is_real = fs::canonicalize(folder).is_ok_and(|real| real.as_os_str() == folder.as_os_str());
    let is_meant = |it: fs::Metadata| {
        it.is_dir() && caller.identity.is_none_or(|identity| identity == (it.dev(), it.ino()))
    };
    if is_real && fs::metadata(folder).is_ok_and(is_meant) {
        return Ok(());
    }
    let message = format!("the Node does not see the folder to start in at {}", folder.display());
    Err(Error::new(
        Code::WorkspaceRefused,
        message,
        "check that it exists, and is named without links; if it was mounted after the Node started, run `maia node restart`",
    ))
}
