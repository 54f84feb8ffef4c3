//! Compiles lists of system calls into filters, and installs them.

use std::collections::BTreeMap;
use std::ffi::c_long;

use maia_plan::syscalls::{ALLOWED, Argument, REFUSED, REFUSED_USES};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::{Cause, Doing, Result};

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// A filter has one action, so a policy is a stack of them. A call of a foreign ABI kills the process.
pub struct Filters(Vec<BpfProgram>);

impl Filters {
    /// Any other call gets ENOSYS.
    pub fn allowing(calls: impl IntoIterator<Item = c_long>) -> Result<Self> {
        let rules = calls.into_iter().map(|call| (call, Vec::new())).collect();
        Ok(Self(vec![compile(rules, SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS as u32))?]))
    }

    pub(crate) fn for_sandbox() -> Result<Self> {
        let refused = || REFUSED.iter().flat_map(|(_, calls)| calls.iter().copied());
        let mut rules: Rules = refused().map(|call| (call, Vec::new())).collect();
        for refusal in REFUSED_USES {
            let alternatives = alternatives(refusal.when).needing(Cause::Seccomp, "build a seccomp rule")?;
            for call in refusal.calls {
                rules.entry(*call).or_default().extend(alternatives.clone());
            }
        }
        // Of two errors, the caller gets the one from the filter that was installed last.
        let mut filters = Self::allowing(ALLOWED.iter().flat_map(|(_, calls)| calls.iter().copied()))?;
        filters.0.push(compile(rules, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow)?);
        Ok(filters)
    }

    /// Also sets no-new-privileges.
    pub fn install(&self) -> Result<()> {
        let installed = self.0.iter().try_for_each(|program| seccompiler::apply_filter(program));
        installed.needing(Cause::Seccomp, "install a seccomp filter")
    }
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
