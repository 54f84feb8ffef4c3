//! Who the Node's owner is, and who a Session runs as.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use maia_api::{Code, Error, Home};
use maia_policy_compiler::Identity;
use maia_sandbox::Authority;
use nix::unistd::{Group, User};

use crate::storage::number_for;

/// Ids that neither distributions, subordinate ranges nor systemd hand out. Small ones come first, because
/// tar's oldest formats cannot hold a large one. The second range is there in a container of 65,536 ids.
const UNUSED: [Range<u32>; 3] = [65_536..100_000, 60_706..61_184, 1_879_048_192..2_147_352_576];
const TRIES_IN_EACH_RANGE: u128 = 64;

pub(crate) struct Users {
    owner_ids: (u32, u32),
    owner: Option<User>,
    /// Holds a link for each id that is taken, named by the id and leading to the workspace.
    claims: PathBuf,
    /// Empty unless Sessions need ids of their own.
    ranges: Vec<Range<u32>>,
    known: HashMap<PathBuf, u32>,
}

impl Users {
    pub(crate) fn new(home: &Home) -> Self {
        let (user, group) = (nix::unistd::geteuid(), nix::unistd::getegid());
        Self {
            owner_ids: (user.into(), group.into()),
            owner: User::from_uid(user).ok().flatten(),
            claims: home.path().join("users"),
            ranges: Vec::new(),
            known: HashMap::new(),
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        if self.owner_ids.0 == 0 { Identity::Unused } else { Identity::NodeOwner }
    }

    pub(crate) fn owner_home(&self) -> &Path {
        self.owner.as_ref().map_or(Path::new("/"), |owner| &owner.dir)
    }

    pub(crate) fn owner_name(&self) -> Option<String> {
        self.owner.as_ref().map(|owner| owner.name.clone())
    }

    pub(crate) fn session_name(&self) -> &str {
        self.owner
            .as_ref()
            .filter(|_| self.identity() == Identity::NodeOwner)
            .map_or("maia", |owner| &owner.name)
    }

    /// The uid and gid of a Session that was given `unused`.
    pub(crate) fn ids(&self, unused: Option<u32>) -> (u32, u32) {
        unused.map_or(self.owner_ids, |id| (id, id))
    }

    /// Under root, settles which ids Sessions can have, and returns the one that is set aside for keepers.
    pub(crate) fn draw_from(&mut self, authority: &Authority) -> Result<Option<u32>, Error> {
        if !authority.is_root() {
            return Ok(None);
        }
        self.ranges = UNUSED.into_iter().filter(|range| authority.has_ids(range)).collect();
        self.ranges.first_mut().and_then(Iterator::next).map(Some).ok_or_else(none_left)
    }

    /// The same id every time, so that the files in the private home stay the Session's.
    pub(crate) fn for_workspace(&mut self, workspace: &Path) -> Result<Option<u32>, Error> {
        if self.ranges.is_empty() {
            return Ok(None);
        }
        if !self.known.contains_key(workspace) {
            self.known.insert(workspace.into(), self.claim(workspace)?);
        }
        Ok(Some(self.known[workspace]))
    }

    fn claim(&self, workspace: &Path) -> Result<u32, Error> {
        let failed = || Error::during(format!("claim an id in {}", self.claims.display()));
        fs::create_dir_all(&self.claims).map_err(failed())?;
        let first = number_for(workspace) / 2;
        let candidates = self.ranges.iter().flat_map(|range| {
            (first..first + TRIES_IN_EACH_RANGE)
                .map(|number| range.start + (number % range.len() as u128) as u32)
        });
        for id in candidates.filter(|id| !is_in_use(*id)) {
            let claim = self.claims.join(id.to_string());
            match std::os::unix::fs::symlink(workspace, &claim) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(failed()(error)),
                _ if fs::read_link(claim).map_err(failed())? == workspace => return Ok(id),
                _ => {}
            }
        }
        Err(none_left())
    }
}

fn is_in_use(id: u32) -> bool {
    matches!(User::from_uid(id.into()), Ok(Some(_))) || matches!(Group::from_gid(id.into()), Ok(Some(_)))
}

fn none_left() -> Error {
    let next_step = "run Maia as an ordinary user, or give this container at least 65,536 ids";
    Error::new(Code::IdmapUnsupported, "there is no unused user id for a Session to run as", next_step)
}
