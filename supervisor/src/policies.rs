//! Gathers the facts about a caller, and has the policy compiler answer for them.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use maia_api::{Caller, Code, Error, Home};
use maia_plan::{Bytes, GroupLimits, MountKind, Plan};
use maia_policy_compiler::{
    self as compiler, Explanation, Facts, Flags, ListedProfile, Operation, Report, Workspace,
};
use maia_sandbox::{cgroups, wall};

use crate::host::files::{Files, Listings};
use crate::host::ledger::{Fact, Ledger};
use crate::host::users::Users;
use crate::host::{stand_ins, workspace};

/// Stands for the workspace in questions that need none, when they are asked outside any.
const NO_WORKSPACE: &str = "/WORKSPACE";

pub(crate) struct Policies {
    home: Home,
    ledger: Ledger,
    listings: Listings,
    pub(crate) users: Users,
    memory_bytes: u64,
    landlock_abi: u32,
}

pub(crate) struct Compiled {
    pub(crate) plan: Plan,
    pub(crate) workspace: Workspace,
    /// The unused id to run as, under root.
    pub(crate) user: Option<u32>,
}

impl Policies {
    /// Fails if the Node's settings are wrong.
    pub(crate) fn new(home: &Home) -> Result<Self, Error> {
        let policies = Self {
            home: home.clone(),
            ledger: Ledger::read(home)?,
            listings: Listings::default(),
            users: Users::new(home),
            memory_bytes: cgroups::memory_bytes(),
            landlock_abi: wall::abi().unwrap_or_default(),
        };
        let caller = Caller { folder: "/".into(), identity: (0, 0), environment: Vec::new() };
        compiler::check_settings(&policies.files(), &policies.facts_anywhere(caller))?;
        Ok(policies)
    }

    pub(crate) fn default_limits(&self) -> GroupLimits {
        compiler::default_limits(self.memory_bytes).group.expect("the defaults need a control group")
    }

    fn files(&self) -> Files<'_> {
        Files::new(&self.ledger, &self.listings)
    }

    /// With no workspace yet.
    fn facts_about(&self, caller: Caller) -> Facts {
        let environment = caller.environment.into_iter().map(|(name, value)| (name.0, value.0));
        let mut facts = Facts {
            folder: caller.folder.0.into(),
            home: self.users.owner_home().into(),
            environment: environment.collect(),
            workspace: Workspace { root: NO_WORKSPACE.into(), ..Workspace::default() },
            state: self.home.path().into(),
            identity: self.users.identity(),
            user_name: self.users.session_name().into(),
            memory_bytes: self.memory_bytes,
            landlock_abi: self.landlock_abi,
            stand_ins: Vec::new(),
        };
        facts.home = facts.variable("HOME").map_or(facts.home.clone(), PathBuf::from);
        facts
    }

    fn find_workspace(&self, facts: &Facts) -> Result<Workspace, Error> {
        workspace::find(&facts.folder, [&facts.home, self.users.owner_home()], &facts.state, &self.ledger)
    }

    fn facts_anywhere(&self, caller: Caller) -> Facts {
        let facts = self.facts_about(caller);
        Facts { workspace: self.find_workspace(&facts).unwrap_or(facts.workspace.clone()), ..facts }
    }

    fn facts_in_workspace(&mut self, caller: Caller) -> Result<(Facts, Option<u32>), Error> {
        check_folder(&caller)?;
        let mut facts = self.facts_about(caller);
        facts.workspace = self.find_workspace(&facts)?;
        let user = self.users.for_workspace(&facts.workspace.root)?;
        facts.stand_ins = stand_ins::gather(&facts, self.users.ids(user));
        Ok((facts, user))
    }

    pub(crate) fn compile_for_launch(&mut self, caller: Caller, flags: &Flags) -> Result<Compiled, Error> {
        let (facts, user) = self.facts_in_workspace(caller)?;
        let plan = compiler::compile(&self.files(), &facts, flags)?.plan;
        Ok(Compiled { plan, workspace: facts.workspace, user })
    }

    /// Notes what the Session can change, before it can.
    pub(crate) fn record(&mut self, compiled: &Compiled) -> Result<(), Error> {
        let root = &*compiled.workspace.root;
        let work_tree = workspace::has_git(root).then_some((Fact::WorkTree, root));
        let writable =
            compiled.plan.mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Write { .. }));
        self.ledger.add(work_tree.into_iter().chain(writable.map(|mount| (Fact::Writable, &*mount.path))))
    }

    pub(crate) fn list(&self, caller: Caller) -> Result<Vec<ListedProfile>, Error> {
        Ok(compiler::list_profiles(&self.files(), &self.facts_anywhere(caller)))
    }

    pub(crate) fn show(&mut self, caller: Caller, flags: &Flags) -> Result<Report, Error> {
        let (facts, _) = self.facts_in_workspace(caller)?;
        Ok(compiler::compile(&self.files(), &facts, flags)?.report())
    }

    pub(crate) fn check(&self, caller: Caller, profile: Bytes) -> Result<Report, Error> {
        let mut facts = self.facts_anywhere(caller);
        let file = facts.folder.join(&profile.0);
        let flags = Flags {
            execution_profile: Some(if file.is_file() { file.into() } else { profile }),
            ..Flags::default()
        };
        if !facts.folder.starts_with(&facts.workspace.root) {
            facts.folder = facts.workspace.root.clone();
        }
        Ok(compiler::compile(&self.files(), &facts, &flags)?.report())
    }

    pub(crate) fn explain(
        &mut self,
        caller: Caller,
        flags: &Flags,
        operation: Operation,
        path: &Path,
    ) -> Result<Explanation, Error> {
        let (facts, _) = self.facts_in_workspace(caller)?;
        let files = self.files();
        Ok(compiler::compile(&files, &facts, flags)?.explain(&files, &facts, operation, path)?)
    }

    /// Writes a profile to start from, and returns its path.
    pub(crate) fn init(&self, caller: Caller, name: Option<String>) -> Result<String, Error> {
        let mut facts = self.facts_about(caller);
        if name.is_none() {
            facts.workspace = self.find_workspace(&facts)?;
        }
        let (path, text) = compiler::starter_profile(&self.files(), &facts, name.as_deref())?;
        let write = || {
            fs::create_dir_all(path.parent().expect("a profile lies in a folder"))?;
            File::create_new(&path)?.write_all(text.as_bytes())
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::new(
                Code::InvalidInput,
                format!("{} already exists", path.display()),
                "edit it, or choose another name",
            )),
            written => written.map_err(Error::during(format_args!("write {}", path.display()))),
        }?;
        Ok(path.display().to_string())
    }
}

fn check_folder(caller: &Caller) -> Result<(), Error> {
    let folder = Path::new(&caller.folder.0);
    if folder.is_absolute() && fs::metadata(folder).is_ok_and(|it| (it.dev(), it.ino()) == caller.identity) {
        return Ok(());
    }
    let message = format!("the Node does not see your current folder at {}", folder.display());
    Err(Error::new(
        Code::WorkspaceRefused,
        message,
        "if it was mounted after the Node started, run `maia node restart`",
    ))
}
