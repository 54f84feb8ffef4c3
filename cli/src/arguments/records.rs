//! `maia project`, `hold`, `receipt` and `events`.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};
use maia_api::Method;

use super::{Changing, Confirming, Paging, Revision};

#[derive(Subcommand)]
pub(crate) enum ProjectCommand {
    #[command(about = Method::ProjectRegister.summary())]
    Register {
        /// A folder in the Project, in place of the current one
        path: Option<PathBuf>,
        /// A name to refer to it by [default: its folder's]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        revision: Revision,
        #[command(flatten)]
        changing: Changing,
    },
    #[command(about = Method::ProjectList.summary())]
    List(Paging),
    #[command(about = Method::ProjectShow.summary())]
    Show {
        /// Default: the current folder's
        #[arg(value_name = "REF|PATH")]
        project: Option<String>,
    },
    /// See and take back what `policy admit` has granted
    #[command(subcommand)]
    Grant(GrantCommand),
    /// Bound what orchestrators may start
    #[command(subcommand)]
    Guard(GuardCommand),
}

#[derive(Subcommand)]
pub(crate) enum GuardCommand {
    #[command(about = Method::GuardShow.summary())]
    Show {
        /// Default: the current folder's
        #[arg(value_name = "REF|PATH")]
        project: Option<String>,
    },
    #[command(about = Method::GuardSet.summary())]
    Set {
        /// Default: the current folder's
        #[arg(value_name = "REF|PATH")]
        project: Option<String>,
        /// 1 to 4. At 1 no Session has children, and at 2 they have none of their own
        #[arg(long, value_name = "COUNT")]
        max_depth: Option<u32>,
        /// 1 to 64, for each orchestrator
        #[arg(long, value_name = "COUNT")]
        max_live_children: Option<u32>,
        #[command(flatten)]
        revision: Revision,
        #[command(flatten)]
        confirming: Confirming,
    },
}

#[derive(Subcommand)]
pub(crate) enum GrantCommand {
    #[command(about = Method::GrantList.summary())]
    List {
        /// Every Project's, with those that were revoked
        #[arg(long, short)]
        all: bool,
        /// This Project's, not the current folder's
        #[arg(long, value_name = "REF|PATH")]
        project: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    #[command(about = Method::GrantRevoke.summary())]
    Revoke {
        /// The grant, or the profile's file
        #[arg(value_name = "REF|FILE", required_unless_present = "confirm_stdin")]
        grant: Option<String>,
        #[command(flatten)]
        revision: Revision,
        #[command(flatten)]
        confirming: Confirming,
    },
}

#[derive(Subcommand)]
pub(crate) enum HoldCommand {
    #[command(about = Method::HoldPlace.summary())]
    #[command(group = ArgGroup::new("target").requires("reason"))]
    Place {
        /// Hold this Project, and every workspace beneath it
        #[arg(long, value_name = "REF|PATH", group = "target", required_unless_present_any = ["connection", "this_node", "confirm_stdin"])]
        project: Option<String>,
        /// Hold the Sessions that use this Connection
        #[arg(long, value_name = "NAME", group = "target")]
        connection: Option<String>,
        /// Hold everything
        #[arg(long, group = "target")]
        this_node: bool,
        /// What whoever is refused will be told
        #[arg(long, value_name = "TEXT", required_unless_present = "confirm_stdin")]
        reason: Option<String>,
        /// Also end the work that is running
        #[arg(long, requires = "reason")]
        stop: bool,
        #[command(flatten)]
        confirming: Confirming,
    },
    #[command(about = Method::HoldRelease.summary())]
    Release {
        /// An ID, a unique prefix of one, a unique reason, or `last`
        #[arg(value_name = "REF", required_unless_present = "confirm_stdin")]
        hold: Option<String>,
        #[command(flatten)]
        revision: Revision,
        #[command(flatten)]
        confirming: Confirming,
    },
    #[command(about = Method::HoldList.summary())]
    List {
        /// With those that were released
        #[arg(long, short)]
        all: bool,
        #[command(flatten)]
        paging: Paging,
    },
}

#[derive(Subcommand)]
pub(crate) enum ReceiptCommand {
    #[command(about = Method::ReceiptList.summary())]
    List {
        /// Only those about this Session, Project, grant or hold
        #[arg(long, value_name = "REF")]
        target: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    #[command(about = Method::ReceiptShow.summary())]
    Show {
        /// An ID, a unique prefix of one, a number, a command ID, or `last`
        #[arg(value_name = "REF")]
        receipt: String,
    },
    #[command(about = Method::ReceiptVerify.summary())]
    Verify {
        /// A head that you kept, which must still be in the chain
        #[arg(long, value_name = "HASH")]
        head: Option<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum EventsCommand {
    #[command(about = Method::EventsRead.summary())]
    Read {
        /// Begin after this event, or `now`
        #[arg(long, visible_alias = "after", value_name = "CURSOR")]
        since: Option<String>,
        /// Read at most this many at a time, up to 1000 [default: 50]
        #[arg(long, value_name = "COUNT")]
        limit: Option<u32>,
        /// Go on as they happen
        #[arg(long, short)]
        follow: bool,
    },
}
