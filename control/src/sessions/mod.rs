//! Sessions: their records, and the keepers that they are kept true to.

mod denials;
mod edit;
mod foreground;
mod keeper;
mod launch;
mod logs;
mod neighbours;
mod network;
mod queries;
mod queue;
mod record;
mod recovery;
mod review;
mod run;
mod steering;
mod stopping;
mod tracking;
mod work;

pub(crate) use denials::denials;
pub(crate) use edit::{archive, rename};
pub(crate) use foreground::{Unrecorded, enter, exec, record_foreground};
pub(crate) use keeper::Keeper;
pub(crate) use launch::{Making, create, create_as, resume, start, take_up};
pub(crate) use logs::{Log, logs};
pub(crate) use network::{grant, revoke, withdraw_everywhere};
pub(crate) use queries::{active, count_holding_room, find, list, list_among, policy_of, show, wait};
pub(crate) use queue::serve_queue;
pub(crate) use record::{Kept, keep_policy, show_arguments};
pub(crate) use recovery::{find_survivors, recover};
pub(crate) use review::{resume_reviews, survey};
pub(crate) use run::{Recipe, Run};
pub(crate) use steering::{pause, pause_for_volume, record_kills, unpause, update};
pub(crate) use stopping::{GRACE, end_all, mark_stopping, refuse_if_left, stop, stop_order};
pub(crate) use tracking::lexically;
pub(crate) use work::{diff, drop_branch, find_remote, new_tip, push, undo};
