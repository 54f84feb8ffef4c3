//! Facts about the host, which the policy compiler may not gather itself.

pub(crate) mod census;
pub(crate) mod disk;
pub(crate) mod files;
pub(crate) mod ledger;
pub(crate) mod memo;
pub(crate) mod own_names;
mod repositories;
mod stamps;
pub(crate) mod stand_ins;
pub(crate) mod users;
pub(crate) mod vacancies;
mod watches;
pub(crate) mod workspace;
