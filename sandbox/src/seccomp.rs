//! Compiles lists of system calls into filters, and installs them.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use maia_plan::syscalls::{ALLOWED, Argument, Calls, REFUSED, REFUSED_USES, RefusedUse, refuse};
use maia_plan::watched::WATCHED;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::process::check;
use crate::{Cause, Doing, Result, Watch};

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// What it takes to build a sandbox, beyond what a command may do in one.
#[rustfmt::skip]
const BUILDING: &[c_long] = {
    use libc::*;
    &[
        SYS_clone, SYS_clone3, SYS_unshare, SYS_openat2, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree,
        SYS_move_mount, SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_chroot,
    ]
};

/// seccompiler cannot notify, so filters are compiled with this action, and it is then replaced.
const NOTIFY: SeccompAction = SeccompAction::Trace(0);
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;

/// The kernel gives the same to a second listener. But once the first had closed, a process with its own could
/// let the refused calls go on.
const LISTENING: RefusedUse = refuse(
    "",
    &[libc::SYS_seccomp],
    &[
        Argument::Is(0, libc::SECCOMP_SET_MODE_FILTER),
        Argument::HasAny(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32),
    ],
);

/// One program. A call of a foreign ABI kills the process.
pub struct Filter(BpfProgram);

impl Filter {
    /// Any other call gets ENOSYS, and the `refused` uses of these EPERM.
    pub fn allowing(calls: impl IntoIterator<Item = c_long>, refused: &[RefusedUse]) -> Result<Self> {
        Ok(Self::only(calls)?.then(Self::matching(uses(refused)?, errno(libc::EPERM))?))
    }

    /// All of a sandbox's policy but for [`BUILDING`]. Compiling the allow-list into the kernel takes a
    /// millisecond, so this is installed once, and inherited. With no listener, what it refuses gets ENOSYS. An
    /// error here would outrank the [`CommandFilter`], and go unreported.
    pub(crate) fn for_every_sandbox() -> Result<Self> {
        let mut refused = refused()?;
        refused.retain(|call, _| !BUILDING.contains(call));
        let known = listed(ALLOWED).chain(listed(REFUSED)).chain(BUILDING.iter().copied());
        Ok(Self::only(known)?.then(Self::matching(refused, NOTIFY)?))
    }

    fn only(calls: impl IntoIterator<Item = c_long>) -> Result<Self> {
        compile(whole(calls), SeccompAction::Allow, errno(libc::ENOSYS)).map(Self)
    }

    fn matching(rules: Rules, action: SeccompAction) -> Result<Self> {
        let mut program = compile(rules, action, SeccompAction::Allow)?;
        let notifying = program.iter_mut().filter(|step| step.code == RETURN && step.k == u32::from(NOTIFY));
        notifying.for_each(|step| step.k = libc::SECCOMP_RET_USER_NOTIF);
        Ok(Self(program))
    }

    /// Leaves what this one allows to `next`. Installing one program is quicker than installing two.
    fn then(mut self, next: Self) -> Self {
        for (after, step) in self.0.iter_mut().rev().enumerate() {
            if step.code == RETURN && step.k == libc::SECCOMP_RET_ALLOW {
                (step.code, step.k) = ((libc::BPF_JMP | libc::BPF_JA) as u16, after as u32);
            }
        }
        self.0.extend(next.0);
        self
    }

    /// Also sets no-new-privileges.
    pub fn install(&self) -> Result<()> {
        seccompiler::apply_filter(&self.0).needing(Cause::Seccomp, "install a seccomp filter")
    }
}

/// The rest of the policy, which only the command gets.
pub(crate) struct CommandFilter {
    notifying: Filter,
    pub(crate) watch: Watch,
}

impl CommandFilter {
    pub(crate) fn new(watch: Watch) -> Result<Self> {
        let mut rules = refused()?;
        let watched = WATCHED.iter().filter(|_| watch == Watch::Files);
        rules.extend(whole(watched.flat_map(|argument| argument.calls).copied()));
        Ok(Self { notifying: Self::with(Filter::matching(rules, NOTIFY)?)?, watch })
    }

    fn with(refusals: Filter) -> Result<Filter> {
        let is_unknown = |call: &c_long| listed(ALLOWED).chain(listed(REFUSED)).all(|known| known != *call);
        let unknown =
            Filter::matching(whole(BUILDING.iter().copied().filter(is_unknown)), errno(libc::ENOSYS))?;
        Ok(unknown.then(Filter::matching(uses(&[LISTENING])?, errno(libc::EBUSY))?).then(refusals))
    }

    /// Returns the listener. A process can have only one, so where a container's manager has it, the same calls
    /// are refused with no report.
    pub(crate) fn install(&self) -> Result<Option<OwnedFd>> {
        let Filter(steps) = &self.notifying;
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_ptr().cast_mut().cast() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: the kernel only reads `program` and its steps, which have the layout of its `sock_filter`.
        let listener = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
        };
        match check(listener) {
            // SAFETY: the call has just made this descriptor, and nothing else owns it.
            Ok(listener) => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })),
            Err(error) if error.raw_os_error() != Some(libc::EBUSY) => {
                Err(error).needing(Cause::Seccomp, "install a seccomp filter")
            }
            Err(_) if self.watch == Watch::Files => {
                Err("another program watches the Node's system calls").doing("watch files")
            }
            Err(_) => Self::with(Filter::matching(refused()?, errno(libc::EPERM))?)?.install().map(|()| None),
        }
    }
}

fn errno(number: i32) -> SeccompAction {
    SeccompAction::Errno(number as u32)
}

fn listed(lists: &'static [Calls]) -> impl Iterator<Item = c_long> {
    lists.iter().flat_map(|(_, calls)| calls.iter().copied())
}

/// Rules that match `calls`, whatever their arguments.
fn whole(calls: impl IntoIterator<Item = c_long>) -> Rules {
    calls.into_iter().map(|call| (call, Vec::new())).collect()
}

fn uses(refusals: &[RefusedUse]) -> Result<Rules> {
    let mut rules = Rules::new();
    for refusal in refusals {
        let alternatives = alternatives(refusal.when).needing(Cause::Seccomp, "build a seccomp rule")?;
        for call in refusal.calls {
            rules.entry(*call).or_default().extend(alternatives.clone());
        }
    }
    Ok(rules)
}

fn refused() -> Result<Rules> {
    Ok(uses(REFUSED_USES)?.into_iter().chain(whole(listed(REFUSED))).collect())
}

fn compile(rules: Rules, matched: SeccompAction, otherwise: SeccompAction) -> Result<BpfProgram> {
    let compile =
        || SeccompFilter::new(rules, otherwise, matched, std::env::consts::ARCH.try_into()?)?.try_into();
    compile().needing(Cause::Seccomp, "compile a seccomp filter")
}

/// Rules of which one holds exactly when all of `tests` do. A rule can only join its conditions by "and".
fn alternatives(tests: &[Argument]) -> Result<Vec<SeccompRule>, BackendError> {
    let mut rules = vec![Vec::new()];
    for test in tests {
        let choices: Vec<Vec<(u8, SeccompCmpOp, u32)>> = match *test {
            Argument::Is(index, value) => vec![vec![(index, SeccompCmpOp::Eq, value)]],
            Argument::IsNoneOf(index, values) => {
                vec![values.iter().map(|value| (index, SeccompCmpOp::Ne, *value as u32)).collect()]
            }
            Argument::HasAny(index, mask) => {
                let bits = (0..u32::BITS).map(|shift| 1 << shift).filter(|bit| mask & bit != 0);
                bits.map(|bit| vec![(index, SeccompCmpOp::MaskedEq(bit.into()), bit)]).collect()
            }
        };
        rules = rules.iter().flat_map(|rule| choices.iter().map(|more| [&rule[..], more].concat())).collect();
    }
    let condition = |(index, test, value): (u8, _, u32)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value.into())
    };
    rules
        .into_iter()
        .map(|rule| SeccompRule::new(rule.into_iter().map(condition).collect::<Result<_, _>>()?))
        .collect()
}
