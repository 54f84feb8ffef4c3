//! Landlock, the wall that stands whatever the mounts show.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};
use rustix::fs::FileType;

use crate::files::file_type;
use crate::process::check;
use crate::{Cause, Doing, Failure, Result};

/// Before it, no file can be renamed from one folder to another.
const LOWEST_ABI: u32 = 2;
const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

/// The kernel's Landlock ABI, if it is good enough.
pub fn abi() -> Result<u32> {
    // SAFETY: with this flag the kernel reads no memory.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, LANDLOCK_CREATE_RULESET_VERSION)
    };
    let abi = check(abi).needing(Cause::Landlock, "use Landlock")? as u32;
    if abi < LOWEST_ABI {
        let message = format!("the kernel has Landlock ABI {abi}, and Maia needs {LOWEST_ABI}");
        return Err(Failure::new(Cause::Landlock, message));
    }
    Ok(abi)
}

#[derive(Debug, Clone, Copy)]
pub enum Rights {
    List,
    Read,
    /// Read and write what is there, and make nothing.
    Use,
    Write,
}

/// A set of rules that allows nothing at first.
pub struct Wall {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Wall {
    pub fn new() -> Result<Self> {
        let abi = ABI::from(abi()? as i32);
        let create = || {
            let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
            let scopes = Scope::from_all(abi);
            if scopes.is_empty() { ruleset } else { ruleset.scope(scopes)? }.create()
        };
        Ok(Self { ruleset: create().needing(Cause::Landlock, "make a Landlock ruleset")?, abi })
    }

    pub fn allow(&mut self, beneath: impl AsFd, rights: Rights) -> Result<()> {
        let kind = file_type(&beneath).doing("look at a granted file")?;
        let mut access: BitFlags<AccessFs> = match rights {
            Rights::List => AccessFs::ReadDir.into(),
            Rights::Read => AccessFs::from_read(self.abi),
            Rights::Use => make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev}),
            Rights::Write if kind == FileType::Socket => AccessFs::from_all(self.abi),
            // ResolveUnix governs only sockets made outside, so the sandbox's own work without it.
            Rights::Write => !make_bitflags!(AccessFs::{MakeChar | MakeBlock | IoctlDev | ResolveUnix}),
        };
        access &= if kind.is_dir() { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        let added = (&mut self.ruleset).add_rule(PathBeneath::new(beneath, access));
        added.map(drop).needing(Cause::Landlock, "add a Landlock rule")
    }

    /// A handle on the same rules, those added later included.
    pub fn share(&self) -> Result<SharedWall> {
        let ruleset = self.ruleset.try_clone().doing("share the Landlock ruleset")?;
        let descriptor = Option::from(ruleset).ok_or("the kernel made none");
        descriptor.map(SharedWall).needing(Cause::Landlock, "use the Landlock ruleset")
    }
}

pub struct SharedWall(OwnedFd);

impl AsRawFd for SharedWall {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl SharedWall {
    /// The process must have no-new-privileges set.
    pub fn raise(&self) -> Result<()> {
        // SAFETY: the call takes a descriptor, which `self` keeps open, and no memory.
        let raised = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.as_raw_fd(), 0) };
        check(raised).map(drop).needing(Cause::Landlock, "enforce Landlock")
    }
}
