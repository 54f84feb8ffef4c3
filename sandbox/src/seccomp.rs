//! Compiles lists of system calls into filters, and installs them.

use std::collections::BTreeMap;
use std::ffi::c_long;

use maia_plan::syscalls::{ALLOWED, Argument, Calls, REFUSED, REFUSED_USES};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::{Cause, Doing, Result};

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// What it takes to build a sandbox, beyond what a command may do in one.
#[rustfmt::skip]
const BUILDING: &[c_long] = {
    use libc::*;
    &[
        SYS_clone, SYS_clone3, SYS_unshare, SYS_openat2, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree,
        SYS_move_mount, SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick,
    ]
};

/// A filter has one action, so a policy is a stack of them. A call of a foreign ABI kills the process.
pub struct Filters(Vec<BpfProgram>);

impl Filters {
    /// Any other call gets ENOSYS.
    pub fn allowing(calls: impl IntoIterator<Item = c_long>) -> Result<Self> {
        Ok(Self(vec![compile(
            whole(calls),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::ENOSYS as u32),
        )?]))
    }

    /// The sandbox's policy in two parts: all but [`BUILDING`], and the rest. Compiling a filter into the
    /// kernel takes a millisecond, so the large part is installed once, and inherited by every sandbox.
    pub(crate) fn for_sandbox() -> Result<(Self, Self)> {
        let listed = |lists: &'static [Calls]| lists.iter().flat_map(|(_, calls)| calls.iter().copied());
        let mut refused = whole(listed(REFUSED));
        for refusal in REFUSED_USES {
            let alternatives = alternatives(refusal.when).needing(Cause::Seccomp, "build a seccomp rule")?;
            for call in refusal.calls {
                refused.entry(*call).or_default().extend(alternatives.clone());
            }
        }
        let is_unknown = |call: &c_long| listed(ALLOWED).chain(listed(REFUSED)).all(|known| known != *call);
        let unknown = whole(BUILDING.iter().copied().filter(is_unknown));
        let (late, early) = refused.into_iter().partition(|(call, _)| BUILDING.contains(call));

        // Of two errors, the caller gets the one from the filter that was installed last.
        let mut shared = Self::allowing(listed(ALLOWED).chain(BUILDING.iter().copied()))?;
        shared.0.push(refuse(early, libc::EPERM)?);
        Ok((shared, Self(vec![refuse(unknown, libc::ENOSYS)?, refuse(late, libc::EPERM)?])))
    }

    /// Also sets no-new-privileges.
    pub fn install(&self) -> Result<()> {
        let installed = self.0.iter().try_for_each(|program| seccompiler::apply_filter(program));
        installed.needing(Cause::Seccomp, "install a seccomp filter")
    }
}

/// Rules that match `calls`, whatever their arguments.
fn whole(calls: impl IntoIterator<Item = c_long>) -> Rules {
    calls.into_iter().map(|call| (call, Vec::new())).collect()
}

fn refuse(rules: Rules, error: i32) -> Result<BpfProgram> {
    compile(rules, SeccompAction::Errno(error as u32), SeccompAction::Allow)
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
