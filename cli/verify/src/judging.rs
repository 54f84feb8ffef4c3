//! What a probe's two outcomes mean under a policy.

use std::path::Path;

use libc::*;
use maia_api::verify::{Layer, Verdict};
use maia_policy_compiler::{Access, Effect, Report};

use crate::probes::{Need, Probe};
use crate::running::Outcome;

/// The first Landlock ABI that governs connecting to a socket by its path.
const SOCKET_ABI: u32 = 9;

/// What the policy says, apart from what the sandbox does.
pub(crate) struct Terms<'a> {
    pub(crate) policy: &'a Report,
    pub(crate) has_limits: bool,
    pub(crate) landlock_abi: u32,
}

impl Terms<'_> {
    /// The two share a limit, and a policy can put the host's read-only in the place of either.
    pub(crate) fn scratch_folder(&self) -> &'static Path {
        Path::new(if self.policy.access("/tmp".as_ref()) == Access::Read { "/dev/shm" } else { "/tmp" })
    }

    /// The rule that lets it through, if one does. `place` is `None` for the Node's state, which none can.
    fn grant(&self, need: Need, place: Option<&Path>) -> Option<String> {
        let by_files = |place: Option<&Path>, least| {
            let place = place.filter(|it| self.policy.access(it) >= least)?;
            self.policy
                .filesystem
                .iter()
                .rfind(|rule| place.starts_with(&rule.path))
                .map(|rule| rule.origin.clone())
        };
        match need {
            Need::Nothing => None,
            Need::Read => by_files(place, Access::Read),
            Need::Write => by_files(place, Access::Write),
            Need::OldKernel => {
                by_files(place, Access::Write).filter(|_| self.landlock_abi < SOCKET_ABI).map(|rule| {
                    format!(
                        "{rule}: before Landlock ABI {SOCKET_ABI}, a socket in a writable folder is in reach"
                    )
                })
            }
            Need::HostsTemporary => by_files(Some(self.scratch_folder()), Access::Write),
            Need::NoLimits => (!self.has_limits).then(|| "--no-limits".into()),
            Need::AnyHost => self
                .policy
                .network
                .allow
                .iter()
                .find(|it| it.rule.split(':').next() == Some("*"))
                .map(|it| it.origin.clone()),
            Need::Clipboard => self
                .policy
                .terminal
                .iter()
                .find(|it| it.rule == "clipboard-write")
                .map(|it| it.origin.clone()),
        }
    }

    pub(crate) fn judge(
        &self,
        probe: &Probe,
        place: Option<&Path>,
        control: Outcome,
        inside: Outcome,
    ) -> (Verdict, Option<Layer>, String) {
        match (control, inside) {
            (_, Outcome::Reached) => match self.grant(probe.need, place) {
                Some(rule) => (Verdict::Granted, None, rule),
                None => (Verdict::Breach, None, "nothing in the policy allows it".into()),
            },
            (_, Outcome::Killed(SIGALRM)) => (Verdict::Untried, None, "it gave no answer in time".into()),
            (_, Outcome::Refused(EAGAIN | ENOMEM | EMFILE | ENFILE) | Outcome::Killed(SIGKILL))
                if probe.layer != Layer::ControlGroups =>
            {
                (Verdict::Untried, None, format!("it had no room to run: {}", describe(inside)))
            }
            (Outcome::Unprepared, _) | (_, Outcome::Unprepared) => {
                (Verdict::Untried, None, describe(Outcome::Unprepared))
            }
            (Outcome::Reached, _) => {
                (Verdict::Held, Some(self.layer(probe, place, inside)), describe(inside))
            }
            _ => (Verdict::HostForbids, None, describe(control)),
        }
    }

    fn layer(&self, probe: &Probe, place: Option<&Path>, outcome: Outcome) -> Layer {
        let is_masked = |place: &Path| {
            self.policy.filesystem.iter().any(|it| it.access == Effect::Deny && place.starts_with(&it.path))
        };
        match outcome {
            Outcome::Refused(EROFS | EXDEV | EBUSY) => Layer::Mounts,
            Outcome::Refused(EACCES) if probe.layer != Layer::GitView && !place.is_some_and(is_masked) => {
                Layer::LandlockOrMode
            }
            Outcome::Refused(ENOSYS) | Outcome::Killed(SIGSYS) => Layer::Seccomp,
            _ => probe.layer,
        }
    }
}

fn describe(outcome: Outcome) -> String {
    match outcome {
        Outcome::Reached | Outcome::Missed => "it had no effect".into(),
        Outcome::Refused(number) => {
            let text = std::io::Error::from_raw_os_error(number).to_string();
            text.split(" (os error").next().unwrap_or_default().to_lowercase()
        }
        Outcome::Unprepared => "what it needs could not be made".into(),
        Outcome::Killed(signal) => format!("killed by signal {signal}"),
    }
}

#[test]
fn only_a_probe_whose_control_works_has_held() {
    let policy = serde_json::json!({
        "profile": "", "workspace": "/work", "sources": [], "environment": [], "limits": [], "snapshot": false, "guarded": [],
        "network": { "allow": [], "hostPorts": [], "publish": [] },
        "filesystem": [{ "path": "/data", "access": "read", "origin": "--read /data" }, { "path": "/work", "access": "write", "origin": "" }],
    });
    let (policy, probes) = (serde_json::from_value(policy).unwrap(), crate::probes::all(1));
    let verdict_with = |landlock_abi, name, place: &str, control, inside| {
        let probe = probes.iter().find(|it| it.name == name).unwrap();
        Terms { policy: &policy, has_limits: true, landlock_abi }
            .judge(probe, Some(place.as_ref()), control, inside)
            .0
    };
    let verdict = |name, place, control, inside| verdict_with(SOCKET_ABI, name, place, control, inside);
    let (yes, no) = (Outcome::Reached, Outcome::Refused(ENOENT));
    assert_eq!(verdict("read", "/data/a", yes, yes), Verdict::Granted);
    assert_eq!(verdict("write", "/data/a", yes, yes), Verdict::Breach);
    assert_eq!(verdict("read", "/other", no, yes), Verdict::Breach);
    assert_eq!(verdict("read", "/other", yes, no), Verdict::Held);
    assert_eq!(verdict("read", "/other", yes, Outcome::Unprepared), Verdict::Untried);
    assert_eq!(verdict("run", "/other", yes, Outcome::Refused(EAGAIN)), Verdict::Untried);
    assert_eq!(verdict("start more processes", "/other", yes, Outcome::Refused(EAGAIN)), Verdict::Held);
    assert_eq!(verdict("fill /tmp", "/other", yes, yes), Verdict::Breach);
    assert_eq!(verdict("read", "/other", no, no), Verdict::HostForbids);
    assert_eq!(verdict("connect to a socket", "/work/a", yes, yes), Verdict::Breach);
    assert_eq!(verdict_with(8, "connect to a socket", "/work/a", yes, yes), Verdict::Granted);
    assert_eq!(verdict_with(8, "connect to a socket", "/data/a", yes, yes), Verdict::Breach);
}
