//! Leaves layers out, so that a test can see the probes breach. Only a debug build with the feature has the switch.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

#[cfg(all(feature = "removable-layers", not(debug_assertions)))]
compile_error!("a release build cannot have removable layers");

#[derive(Debug, Clone, Copy)]
pub(crate) enum Layer {
    /// The private root stays, with the host's /var/tmp in it, where the tests' canaries are.
    Mounts,
    Landlock,
    Seccomp,
    Cgroups,
    Pid,
    Net,
    Ipc,
    Uts,
    CgroupNamespace,
    User,
    /// Init can build only in one of its own, so the command leaves that for the Node's root.
    MountNamespace,
}

impl Layer {
    #[cfg(feature = "removable-layers")]
    pub(crate) fn is_removed(self) -> bool {
        std::env::var("MAIA_NODE_WITHOUT").is_ok_and(|all| all.split(',').any(|it| it == format!("{self:?}")))
    }

    #[cfg(not(feature = "removable-layers"))]
    pub(crate) const fn is_removed(self) -> bool {
        false
    }
}

/// The root of the first process that asks, if the mount namespace is left out. Each fork must keep it.
pub(crate) fn outer_root() -> Option<BorrowedFd<'static>> {
    static ROOT: LazyLock<File> = LazyLock::new(|| File::open("/").expect("anyone can open the root"));
    Layer::MountNamespace.is_removed().then(|| ROOT.as_fd())
}
