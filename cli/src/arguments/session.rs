//! `maia session`.

use std::ffi::OsString;

use clap::builder::TypedValueParser;
use clap::{Args, Subcommand};
use maia_api::session::State;
use maia_api::{Method, Span};

use super::agent::{ApprovalCommand, Executing, Transcript, TurnCommand};
use super::policy::{Limits, Policy};
use super::{Changing, Confirming, Paging, Revision, one_of};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum SessionCommand {
    #[command(about = Method::SessionCreate.summary())]
    Create {
        #[command(flatten)]
        entry: Entry,
        #[command(flatten)]
        executing: Executing,
        /// The program and its arguments. For claude-code and codex-cli, only further arguments
        #[arg(trailing_var_arg = true, required_unless_present_any = ["executor", "message", "prompt_stdin"])]
        command: Vec<OsString>,
        #[command(flatten)]
        changing: Changing,
        #[command(flatten)]
        policy: Box<Policy>,
    },
    #[command(about = Method::SessionList.summary())]
    List(Listing),
    #[command(about = Method::SessionShow.summary())]
    Show(Reference),
    #[command(about = Method::SessionWait.summary())]
    Wait {
        #[command(flatten)]
        reference: Reference,
        /// Wait for this state, and fail if it ends in another
        #[arg(long, value_name = "STATE", value_parser = state())]
        until: Option<State>,
        /// Give up after this long, with status 74
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
        /// Exit as `maia exec` would have
        #[arg(long, conflicts_with = "until")]
        exit_status: bool,
    },
    #[command(about = Method::SessionLogs.summary())]
    Logs(Logs),
    #[command(about = Method::SessionTranscript.summary())]
    Transcript(Transcript),
    /// Send messages to an executor, and wait for its replies
    #[command(subcommand)]
    Turn(TurnCommand),
    /// Decide what an executor is waiting for
    #[command(subcommand)]
    Approval(ApprovalCommand),
    /// The same as `maia attach`
    Attach(super::terminal::Attach),
    #[command(about = Method::SessionExec.summary())]
    Exec {
        #[command(flatten)]
        reference: Reference,
        /// The program and its arguments
        #[arg(trailing_var_arg = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(about = Method::SessionStop.summary())]
    Stop {
        #[command(flatten)]
        target: Target,
        /// How long to wait after SIGTERM [default: 5s]
        #[arg(long, value_name = "DURATION")]
        grace: Option<Span>,
    },
    #[command(about = Method::SessionStart.summary())]
    Start(Again),
    #[command(about = Method::SessionResume.summary())]
    Resume(Again),
    #[command(about = Method::SessionPause.summary())]
    Pause(Target),
    #[command(about = Method::SessionUnpause.summary())]
    Unpause(Target),
    #[command(about = Method::SessionUpdate.summary())]
    Update {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        limits: Limits,
    },
    #[command(about = Method::SessionDenials.summary())]
    Denials(Reference),
    #[command(about = Method::SessionAudit.summary())]
    Audit(Reference),
    #[command(about = Method::SessionGrant.summary())]
    Grant {
        #[command(flatten)]
        hosts: Hosts,
        /// Take it away again after this long
        #[arg(long = "for", value_name = "DURATION", conflicts_with = "remember")]
        duration: Option<Span>,
        /// Give it to every later Session of the Project too
        #[arg(long)]
        remember: bool,
    },
    #[command(about = Method::SessionRevoke.summary())]
    Revoke(Hosts),
    #[command(about = Method::SessionObserve.summary())]
    Observe {
        /// Default: every Session that has not ended
        #[arg(value_name = "REF")]
        sessions: Vec<String>,
    },
    #[command(about = Method::SessionRename.summary())]
    Rename {
        #[command(flatten)]
        target: Target,
        /// The new title. An empty one removes it
        #[arg(value_name = "TITLE")]
        new_title: Option<String>,
        /// The same, as a flag
        #[arg(long, conflicts_with = "new_title")]
        title: Option<String>,
        /// Add or replace a label
        #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
        label: Vec<(String, String)>,
        /// Remove a label
        #[arg(long, value_name = "KEY")]
        remove_label: Vec<String>,
    },
    #[command(about = Method::SessionDiff.summary())]
    Diff {
        #[command(flatten)]
        reference: Reference,
        /// List the files, and leave out the patch
        #[arg(long)]
        stat: bool,
    },
    #[command(about = Method::SessionUndo.summary())]
    Undo(Consequential),
    #[command(about = Method::SessionPush.summary())]
    Push {
        #[command(flatten)]
        target: Consequential,
        /// Default: the one that git would push to
        #[arg(long, value_name = "NAME")]
        remote: Option<String>,
    },
    #[command(about = Method::SessionArchive.summary())]
    Archive {
        #[command(flatten)]
        target: Target,
        /// Also delete its output
        #[arg(long)]
        discard_output: bool,
    },
}

#[derive(Args)]
pub(crate) struct Entry {
    /// A name to refer to it by
    #[arg(long)]
    pub(crate) title: Option<String>,
    /// A label to find it by
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub(crate) label: Vec<(String, String)>,
    /// If there is no room, wait for it in the queue
    #[arg(long)]
    pub(crate) queue: bool,
}

#[derive(Args)]
pub(crate) struct Reference {
    /// An ID, a unique prefix of one, a unique title, or `last`
    #[arg(value_name = "REF")]
    pub(crate) session: String,
}

#[derive(Args)]
pub(crate) struct Target {
    #[command(flatten)]
    pub(crate) reference: Reference,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) changing: Changing,
}

#[derive(Args)]
pub(crate) struct Hosts {
    /// A host, as `maia exec --net` takes it
    #[arg(long, value_name = "HOST[:PORT][=ADDRESS]", required_unless_present = "confirm_stdin")]
    pub(crate) net: Vec<String>,
    #[command(flatten)]
    pub(crate) target: Consequential,
}

#[derive(Args)]
pub(crate) struct Consequential {
    /// An ID, a unique prefix of one, a unique title, or `last`
    #[arg(value_name = "REF", required_unless_present = "confirm_stdin")]
    pub(crate) session: Option<String>,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) confirming: Confirming,
}

#[derive(Args)]
pub(crate) struct Again {
    #[command(flatten)]
    pub(crate) target: Target,
    /// If there is no room, wait for it in the queue
    #[arg(long)]
    pub(crate) queue: bool,
}

#[derive(Args)]
pub(crate) struct Listing {
    /// Every Project's, with archived Sessions and ended runs of `maia exec`
    #[arg(long, short)]
    pub(crate) all: bool,
    /// This Project's, not the current folder's
    #[arg(long, value_name = "REF|PATH")]
    pub(crate) project: Option<String>,
    /// Only those in this state
    #[arg(long, value_parser = state())]
    pub(crate) state: Option<State>,
    /// Only those with this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub(crate) label: Vec<(String, String)>,
    #[command(flatten)]
    pub(crate) paging: Paging,
}

#[derive(Args)]
pub(crate) struct Logs {
    #[command(flatten)]
    pub(crate) reference: Reference,
    /// Go on until the Session has ended
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Begin this many lines before the end
    #[arg(long, short = 'n', value_name = "LINES")]
    pub(crate) tail: Option<u32>,
    /// Begin at the `offset` of an earlier result
    #[arg(long, value_name = "OFFSET", help_heading = "For scripts")]
    pub(crate) since: Option<u64>,
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

fn state() -> impl TypedValueParser<Value = State> {
    one_of(["queued", "starting", "running", "paused", "stopping", "stopped", "failed"])
}
