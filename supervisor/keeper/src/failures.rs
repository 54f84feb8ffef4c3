//! The code and the next step for each way in which a sandbox can fail.

use maia_api::{Code, Error};
use maia_sandbox::{Cause, Failure};

pub fn to_error(failure: Failure) -> Error {
    let (code, next_step) = match failure.cause {
        Cause::UserNamespaces => (
            Code::HostUserNamespacesRestricted,
            "allow user namespaces, then run `maia node restart`. On Ubuntu, give maia-node an AppArmor profile \
             with `userns,`. Elsewhere, set the sysctl user.max_user_namespaces above 0, and \
             kernel.unprivileged_userns_clone to 1 if it exists. A container must allow them too, and leave /proc \
             unmasked",
        ),
        Cause::Landlock => (
            Code::LandlockUnavailable,
            "boot Linux 6.1 or later, with `landlock` in the kernel's lsm= parameter",
        ),
        Cause::Seccomp => {
            (Code::SeccompUnavailable, "boot a kernel that was built with CONFIG_SECCOMP_FILTER")
        }
        Cause::IdMapping => (
            Code::IdmapUnsupported,
            "run Maia as an ordinary user, or move the files to a file system such as ext4, XFS or Btrfs",
        ),
        Cause::ControlGroups => (
            Code::CgroupDelegationUnavailable,
            "pass --no-limits to run without limits. To have them under systemd, log in with a user manager \
             (`loginctl enable-linger`) whose user@.service has `Delegate=cpu memory pids`; without systemd, start \
             the Node alone in a control group that it can write to. Then run `maia node restart`",
        ),
        Cause::ProgramMissing => (
            Code::CommandNotFound,
            "check the name; if the program is outside the workspace and PATH, grant its folder with --read",
        ),
        Cause::ProgramNotExecutable => {
            (Code::CommandNotExecutable, "check that it is a program, and its mode")
        }
        Cause::NoRoom => (Code::Saturated, "wait for some of its processes to end, or stop the Session"),
        Cause::Other => {
            (Code::Failed, "`maia policy show` lists what was asked for; `maia doctor` checks this host")
        }
    };
    Error::new(code, failure.message, next_step)
}
