//! `maia session turn`, `approval` and `transcript`, and the flags that start an executor.

use clap::{ArgGroup, Args, Subcommand};
use maia_api::agent::Executor;
use maia_api::{Method, Span};

use super::session::Reference;
use super::{Changing, Confirming, Paging, Revision, one_of};

#[derive(Args)]
pub(crate) struct Executing {
    /// Run a coding agent, which takes turns
    #[arg(long, value_parser = one_of::<Executor, _>(["claude-code", "codex-cli", "acp"]))]
    pub(crate) executor: Option<Executor>,
    /// The executor's model [default: its own choice]
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// Its first turn
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) message: Option<String>,
    /// Read its first turn from standard input, which keeps it out of this command's arguments
    #[arg(long, conflicts_with = "message")]
    pub(crate) prompt_stdin: bool,
}

#[derive(Args)]
pub(crate) struct Transcript {
    #[command(flatten)]
    pub(crate) reference: Reference,
    /// Go on until the Session has ended
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Begin at the `offset` of an earlier result
    #[arg(long, value_name = "OFFSET", help_heading = "For scripts")]
    pub(crate) since: Option<u64>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum TurnCommand {
    #[command(about = Method::TurnSend.summary(), group = ArgGroup::new("what").required(true))]
    Send {
        /// An ID, a unique prefix of one, a unique title, or `last`
        #[arg(long, short, value_name = "REF")]
        session: String,
        #[arg(value_name = "TEXT", group = "what")]
        message: Option<String>,
        /// Read the message from standard input, which keeps it out of this command's arguments
        #[arg(long, group = "what")]
        prompt_stdin: bool,
        /// Wait until the turn has ended, and print its reply
        #[arg(long, short)]
        wait: bool,
        /// Give up waiting after this long, with status 74
        #[arg(long, value_name = "DURATION", requires = "wait")]
        timeout: Option<Span>,
        #[command(flatten)]
        revision: Revision,
        #[command(flatten)]
        changing: Changing,
    },
    #[command(about = Method::TurnShow.summary())]
    Show {
        #[command(flatten)]
        which: Which,
        /// Show the message that was sent, too
        #[arg(long)]
        include_content: bool,
    },
    #[command(about = Method::TurnWait.summary())]
    Wait {
        #[command(flatten)]
        which: Which,
        /// Give up after this long, with status 74
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
    },
    #[command(about = Method::TurnQueue.summary(), group = ArgGroup::new("whose").required(true))]
    Queue {
        /// An ID, a unique prefix of one, a unique title, or `last`
        #[arg(value_name = "REF", group = "whose")]
        reference: Option<String>,
        /// The same, as a flag
        #[arg(long, short, value_name = "REF", group = "whose")]
        session: Option<String>,
    },
    #[command(about = Method::TurnCancel.summary())]
    Cancel(CallingOff),
    #[command(about = Method::TurnInterrupt.summary())]
    Interrupt(CallingOff),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Which {
    /// An ID, a unique prefix of one, or `last`
    #[arg(value_name = "TURN")]
    pub(crate) turn: Option<String>,
    /// This Session's newest turn, or for an interrupt its running one
    #[arg(long, short, value_name = "REF")]
    pub(crate) session: Option<String>,
}

#[derive(Args)]
pub(crate) struct CallingOff {
    #[command(flatten)]
    pub(crate) which: Which,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) changing: Changing,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ApprovalCommand {
    #[command(about = Method::ApprovalList.summary())]
    List {
        /// Only this Session's
        #[arg(long, short, value_name = "REF")]
        session: Option<String>,
        /// Those that no longer wait, too
        #[arg(long, short)]
        all: bool,
        #[command(flatten)]
        paging: Paging,
    },
    #[command(about = Method::ApprovalShow.summary())]
    Show {
        /// An ID, a unique prefix of one, or `last`
        #[arg(value_name = "REF")]
        approval: String,
    },
    #[command(about = Method::ApprovalApprove.summary())]
    Approve(Deciding),
    #[command(about = Method::ApprovalDeny.summary())]
    Deny {
        #[command(flatten)]
        deciding: Deciding,
        /// For the agent. Only Claude Code takes one
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    #[command(about = Method::ApprovalAnswer.summary())]
    Answer {
        #[command(flatten)]
        deciding: Deciding,
        /// An option's label, or your own words. Repeat it where there are several questions
        #[arg(long, alias = "option", required_unless_present = "confirm_stdin")]
        text: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct Deciding {
    /// An ID, a unique prefix of one, or `last`
    #[arg(value_name = "REF", required_unless_present = "confirm_stdin")]
    pub(crate) approval: Option<String>,
    /// Go ahead without asking, if this is its digest
    #[arg(long, value_name = "SHA256")]
    pub(crate) digest: Option<String>,
    #[command(flatten)]
    pub(crate) confirming: Confirming,
}
