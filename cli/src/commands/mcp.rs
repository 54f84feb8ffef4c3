//! `maia mcp`: whom the agent acts as, and how its calls reach the Node.

use std::path::Path;
use std::sync::{Arc, Mutex};

use maia_api::{Audience, Code, Error, Request};
use maia_plan::base::OWN_FOLDER;
use maia_policy_compiler::{Flags, Report};

use crate::Result;
use crate::node::{Client, caller};

pub(super) const SKILL: &str = include_str!("../../skill/SKILL.md");

pub(super) fn serve(is_worker: bool, policy: Flags) -> Result<()> {
    let own = std::fs::read(Path::new(OWN_FOLDER).join("policy.json")).ok();
    match own.and_then(|text| serde_json::from_slice::<Report>(&text).ok()).map(|it| it.role) {
        Some(_) if policy != Flags::default() => Err(Error::invalid(
            "in a Session it takes no policy: children get the Session's own",
            "remove those flags",
        )),
        Some(Some(role)) => maia_mcp::serve(
            role.into(),
            Arc::new(|request, leash| Client::leashed(leash, true).call(|| request.clone())),
        ),
        Some(None) => {
            let next_step = "start it with --role worker or --role orchestrator";
            Err(Error::new(
                Code::RoleDenied,
                "this Session has no role, so it cannot reach the Node",
                next_step,
            ))
        }
        None if is_worker => Err(Error::invalid("--worker is for use inside a Session", "leave it out")),
        None => {
            let caller = Mutex::new(caller()?);
            let call = move |request: Request<_>, leash| {
                let (caller, coordinator) =
                    (caller.lock().ok().map(|it| it.clone()), Some(policy.clone().into()));
                let request = Request { caller, coordinator, ..request };
                Client::leashed(leash, false).call(|| request.clone())
            };
            maia_mcp::serve(Audience::Coordinator, Arc::new(call))
        }
    }
}
