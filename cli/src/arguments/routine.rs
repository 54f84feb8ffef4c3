//! `maia routine`.

use std::ffi::OsString;

use clap::{Args, Subcommand};
use maia_api::routine::State;
use maia_api::{Method, Span};

use super::agent::Executing;
use super::policy::Policy;
use super::{Changing, Confirming, Paging, Revision, one_of};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum RoutineCommand {
    #[command(about = Method::RoutineCreate.summary())]
    Create {
        /// Read it all from standard input, as the JSON that --schema describes
        #[arg(long, conflicts_with_all = ["Described", "Executing", "confirm_stdin"], help_heading = "For scripts")]
        input_stdin: bool,
        #[command(flatten)]
        described: Box<Described>,
        #[command(flatten)]
        executing: Executing,
        #[command(flatten)]
        confirming: Confirming,
        #[command(flatten)]
        policy: Box<Policy>,
    },
    #[command(about = Method::RoutineList.summary())]
    List {
        /// Every Project's, with those that are disabled
        #[arg(long, short)]
        all: bool,
        /// This Project's, not the current folder's
        #[arg(long, value_name = "REF|PATH")]
        project: Option<String>,
        /// Only those in this state
        #[arg(long, value_parser = one_of::<State, _>(["active", "paused", "disabled"]))]
        state: Option<State>,
        #[command(flatten)]
        paging: Paging,
    },
    #[command(about = Method::RoutineShow.summary())]
    Show(Named),
    #[command(about = Method::RoutinePause.summary())]
    Pause(Steering),
    #[command(about = Method::RoutineResume.summary())]
    Resume(Steering),
    #[command(about = Method::RoutineDisable.summary())]
    Disable(Weighty),
    #[command(about = Method::RoutineRun.summary())]
    Run {
        #[command(flatten)]
        weighty: Weighty,
        /// Wait until the fire has ended, and exit with 70 if it failed
        #[arg(long, short)]
        wait: bool,
    },
    #[command(about = Method::RoutineWait.summary())]
    Wait {
        #[command(flatten)]
        named: Named,
        /// Give up after this long, with status 74
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
    },
}

#[derive(Args)]
pub(crate) struct Described {
    /// What to call it. Its Sessions and their branches are named after it
    #[arg(long, requires = "cron", required_unless_present_any = ["input_stdin", "confirm_stdin"])]
    pub(crate) name: Option<String>,
    /// Minute, hour, day, month and weekday, as in '30 3 * * MON-FRI', or a name such as @daily
    #[arg(long, value_name = "EXPR", requires = "name")]
    pub(crate) cron: Option<String>,
    /// An IANA name, such as Europe/London [default: the host's]
    #[arg(long, value_name = "TZ")]
    pub(crate) timezone: Option<String>,
    /// Let it fire only once it has been resumed
    #[arg(long)]
    pub(crate) paused: bool,
    /// Work in the checkout itself, and not in a worktree of the branch that is checked out now
    #[arg(long, conflicts_with = "base")]
    pub(crate) no_base: bool,
    /// A shell command to run first. Unless it prints something, no Session starts
    #[arg(long, value_name = "COMMAND")]
    pub(crate) gate: Option<String>,
    /// Push each fire's branch if it has commits, with your credentials
    #[arg(long)]
    pub(crate) push: bool,
    /// Where to [default: the one that git would push to]
    #[arg(long, value_name = "NAME", requires = "push")]
    pub(crate) remote: Option<String>,
    /// A shell command to run after a fire has failed, with its record on standard input
    #[arg(long, value_name = "COMMAND")]
    pub(crate) on_failure: Option<String>,
    /// The program and its arguments. For claude-code and codex-cli, only further arguments
    #[arg(trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Named {
    /// An ID, a unique prefix of one, a unique name, or `last`
    #[arg(value_name = "REF")]
    pub(crate) routine: String,
}

#[derive(Args)]
pub(crate) struct Steering {
    #[command(flatten)]
    pub(crate) named: Named,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) changing: Changing,
}

#[derive(Args)]
pub(crate) struct Weighty {
    /// An ID, a unique prefix of one, a unique name, or `last`
    #[arg(value_name = "REF", required_unless_present = "confirm_stdin")]
    pub(crate) routine: Option<String>,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) confirming: Confirming,
}
