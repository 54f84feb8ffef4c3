//! Facts about the host, which the policy compiler may not gather itself.

pub(crate) mod files;
pub(crate) mod ledger;
pub(crate) mod memo;
mod nested;
pub(crate) mod own_names;
pub(crate) mod stand_ins;
pub(crate) mod users;
pub(crate) mod workspace;
