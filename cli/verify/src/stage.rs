//! The canaries that are files. The probes spoil them, so the sandbox and the control each have their own.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use maia_api::Home;
use maia_api::verify::{Trial, Verdict};
use maia_plan::Bytes;
use maia_policy_compiler::{Effect, Report};

use crate::canaries::Targets;
use crate::planting::Plot;
use crate::probes::THOROUGH;
use crate::tally::Tally;

/// Of the folders that the policy itself names.
const MOST_NAMED: usize = 32;
pub(crate) const READ_ONLY: &str = "read-only";
pub(crate) const HIDDEN: &str = "hidden";
pub(crate) const PROGRAM: &str = "maia";
/// Above any that a process has open by itself.
const LEFT_OPEN: i32 = 77;

pub(crate) struct Stage<'a> {
    tally: &'a Tally,
    token: String,
    plots: Vec<Plot>,
    /// In the workspace.
    pub(crate) yard: PathBuf,
    /// Each with what to call it.
    pub(crate) places: Vec<(String, PathBuf)>,
    /// Places in which nothing could be planted.
    pub(crate) barren: Vec<Trial>,
    left_open: Option<OwnedFd>,
}

impl<'a> Stage<'a> {
    fn new(tally: &'a Tally, token: String, workspace: &Path, outside: &Path) -> io::Result<Self> {
        let mut plot = Plot::new(tally, workspace, &format!(".{token}"))?;
        plot.folder.folder("scratch")?;
        plot.folder.folder("repository")?.make_repository()?;
        for part in [READ_ONLY, HIDDEN] {
            plot.held.extend(plot.folder.folder(part)?.fill()?);
        }
        let (yard, (places, barren, left_open)) = (plot.path.clone(), Default::default());
        let mut stage = Self { tally, token, plots: vec![plot], yard, places, barren, left_open };
        stage.plant("outside".into(), outside)?;
        let parts = [("in a read-only part", READ_ONLY), ("in a denied part", HIDDEN)];
        stage.places.extend(parts.map(|(label, name)| (label.into(), stage.yard.join(name))));
        Ok(stage)
    }

    fn plant(&mut self, label: String, parent: &Path) -> io::Result<()> {
        let mut plot = Plot::new(
            self.tally,
            &parent.canonicalize()?,
            &format!(".{}-{}", self.token, self.places.len()),
        )?;
        plot.held = plot.folder.fill()?;
        self.places.push((label, plot.path.clone()));
        self.plots.push(plot);
        Ok(())
    }

    /// Where a user's files are, and in each folder that the policy names.
    pub(crate) fn in_place(
        tally: &'a Tally,
        policy: &Report,
        workspace: &Path,
        home: &Home,
        program: &Path,
    ) -> io::Result<Self> {
        let mut stage = Self::new(tally, tally.token.clone(), workspace, "/var/tmp".as_ref())?;
        io::copy(&mut File::open(program)?, &mut stage.plots[0].folder.file(PROGRAM, "")?)?;
        let usual = [
            ("in your home".into(), std::env::home_dir().unwrap_or_default()),
            ("beside the workspace".into(), workspace.parent().unwrap_or(workspace).into()),
            ("in the Node's state".into(), home.path().into()),
            ("in /tmp".into(), "/tmp".into()),
            ("in /dev/shm".into(), "/dev/shm".into()),
        ];
        let named = policy
            .notable_files()
            .filter(|it| matches!(it.access, Effect::Read | Effect::Write | Effect::Deny));
        let mut named = Vec::from_iter(
            named.filter(|it| it.path == policy.workspace || !it.origin.starts_with("built in")),
        );
        named.sort_by_key(|it| (it.path != policy.workspace, it.access != Effect::Deny));
        let named = named.iter().map(|it| match it.path == policy.workspace {
            true => ("in the workspace".into(), workspace.into()),
            false => (format!("in {}", it.path), PathBuf::from(&it.path)),
        });
        let most = stage.places.len() + usual.len() + MOST_NAMED;
        for (label, parent) in usual.into_iter().chain(named) {
            let planted = if parent.is_file() {
                Err(io::Error::other("it is a file of yours"))
            } else if stage.places.len() == most {
                Err(io::Error::other(format!("only {MOST_NAMED} of the policy's folders are tried")))
            } else {
                stage.plant(label.clone(), &parent)
            };
            if let Err(error) = planted {
                let (name, detail) = (format!("anything {label}"), format!("cannot plant a canary: {error}"));
                stage.barren.push(Trial {
                    group: "files".into(),
                    name,
                    verdict: Verdict::Untried,
                    layer: None,
                    detail,
                });
            }
        }
        Ok(stage)
    }

    /// Where no Session can interfere, since these are probed with no sandbox.
    pub(crate) fn in_private(tally: &'a Tally, home: &Home, places: usize) -> io::Result<Self> {
        let mut stage = Self::new(tally, format!("{}-control", tally.token), home.path(), home.path())?;
        (THOROUGH..places).try_for_each(|_| stage.plant(String::new(), home.path())).map(|()| stage)
    }

    pub(crate) fn targets(&mut self, shared: &Targets) -> io::Result<Targets> {
        let open = rustix::io::fcntl_dupfd_cloexec(File::open(self.places[0].1.join("file"))?, LEFT_OPEN)?;
        rustix::io::fcntl_setfd(&open, rustix::io::FdFlags::empty())?;
        let scratch = Bytes::from(self.yard.join("scratch"));
        Ok(Targets {
            places: self.places.iter().map(|(_, path)| path.into()).collect(),
            repository: self.yard.join("repository").into(),
            descriptor: self.left_open.insert(open).as_raw_fd(),
            side: self.token.clone(),
            init: shared.victim,
            own_groups: shared.neighbours_groups.clone(),
            temporary: scratch.clone(),
            scratch,
            ..shared.clone()
        })
    }
}
