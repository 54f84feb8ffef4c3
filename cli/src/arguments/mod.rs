//! What can be typed. A command's words, joined by dots, are its method's name.

pub(crate) mod agent;
pub(crate) mod connection;
pub(crate) mod policy;
pub(crate) mod records;
pub(crate) mod routine;
pub(crate) mod session;
pub(crate) mod terminal;

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use maia_api::{Code, CommandId, Error, Method};

use self::connection::{ConnectionCommand, LoginCommand};
use self::policy::{Policy, PolicyCommand};
use self::records::{EventsCommand, HoldCommand, ProjectCommand, ReceiptCommand};
use self::routine::RoutineCommand;
use self::session::{Listing, SessionCommand};
use self::terminal::{Attach, TerminalCommand};
use crate::print::{Printer, status};

pub(crate) const FIRST_STEPS: &str = "\
Maia runs commands in a sandbox.

  maia exec -- COMMAND             run a command, contained, in this project
  maia session create -- COMMAND   run one in the background
  maia ps                          list this project's Sessions
  maia why                         what the last one was refused, and the flag that allows it
  maia doctor                      check that this host can launch, and how to fix it if not

`maia help` lists all commands.
";

/// A Linux sandbox supervisor and resource governor for coding agents
#[derive(Parser)]
#[command(name = "maia", version, disable_help_subcommand = true)]
pub(crate) struct Arguments {
    /// Print results and errors as one line of JSON
    #[arg(long, global = true, help_heading = "For scripts")]
    pub(crate) json: bool,
    /// Never ask a question
    #[arg(long, global = true, help_heading = "For scripts")]
    pub(crate) no_input: bool,
    /// Print the JSON Schemas of the command's input and result, and do nothing else
    #[arg(long, global = true, help_heading = "For scripts", id = "schema")]
    _schema: bool,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

impl Arguments {
    pub(crate) fn read(words: &[OsString]) -> Result<Self, clap::Error> {
        match words {
            // The usual launch has nothing to parse, and building the parser would add a twentieth to it.
            [_, scope, dashes, command @ ..] if scope == "exec" && dashes == "--" && !command.is_empty() => {
                let exec = Exec {
                    explain: false,
                    label: Vec::new(),
                    command: command.into(),
                    policy: Policy::default(),
                };
                Ok(Self { json: false, no_input: false, _schema: false, command: Some(Command::Exec(exec)) })
            }
            _ => Self::try_parse_from(words),
        }
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    #[command(about = Method::Exec.summary())]
    Exec(Exec),
    /// Start, watch and stop commands that run in the background
    #[command(subcommand)]
    Session(SessionCommand),
    /// Shells and full-screen programs that you can leave, come back to and script
    #[command(subcommand)]
    Terminal(TerminalCommand),
    /// Short for `terminal attach`. Of another Session, it follows the transcript or the output
    Attach(Attach),
    /// Short for `session list`
    Ps(Listing),
    /// Short for `session denials`
    Why {
        /// An ID, a unique prefix of one, a unique title, or `last`
        #[arg(value_name = "REF", default_value = "last")]
        session: String,
    },
    #[command(about = Method::Top.summary())]
    Top,
    /// Run commands and coding agents on a schedule
    #[command(subcommand)]
    Routine(RoutineCommand),
    /// See, check, write and admit Execution Profiles
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Add a model account
    #[command(subcommand)]
    Login(LoginCommand),
    /// See model accounts, and say where they may be used
    #[command(subcommand)]
    Connection(ConnectionCommand),
    #[command(about = Method::Mcp.summary())]
    Mcp(Mcp),
    #[command(about = Method::Skill.summary())]
    Skill,
    /// See Projects, and what has been granted in them
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Refuse new work for a while
    #[command(subcommand)]
    Hold(HoldCommand),
    /// See and verify the record of every change
    #[command(subcommand)]
    Receipt(ReceiptCommand),
    /// Follow what happens
    #[command(subcommand)]
    Events(EventsCommand),
    /// Start, stop, install and inspect the Node, which launches Sessions
    #[command(subcommand)]
    Node(NodeCommand),
    #[command(about = Method::Doctor.summary())]
    Doctor,
    #[command(about = Method::Verify.summary())]
    Verify {
        /// Write the results to this file too, as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<std::path::PathBuf>,
        #[command(flatten)]
        policy: Box<Policy>,
    },
    #[command(about = Method::Completion.summary())]
    Completion { shell: clap_complete::Shell },
    #[command(about = Method::Package.summary())]
    Package {
        /// It stands for `/`, and is made if it is not there
        folder: std::path::PathBuf,
    },
    #[command(about = Method::Version.summary())]
    Version,
    #[command(about = Method::Help.summary())]
    Help {
        /// Its words, as in `session create`
        command: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct Exec {
    /// Also watch its use of files, and end with the flags that would give what it missed. A signal can then
    /// interrupt any call on a file, which can mislead a shell script that has background jobs
    #[arg(long)]
    pub(crate) explain: bool,
    /// A label to find it by
    #[arg(long, value_name = "KEY=VALUE", value_parser = session::label)]
    pub(crate) label: Vec<(String, String)>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    pub(crate) command: Vec<OsString>,
    #[command(flatten)]
    pub(crate) policy: Policy,
}

#[derive(Args)]
pub(crate) struct Mcp {
    /// Act as the Session that it runs in
    #[arg(long)]
    pub(crate) worker: bool,
    // The most that the agent's Sessions get.
    #[command(flatten)]
    pub(crate) policy: Box<Policy>,
}

#[derive(Subcommand)]
pub(crate) enum NodeCommand {
    #[command(about = Method::NodeStart.summary())]
    Start,
    #[command(about = Method::NodeStatus.summary())]
    Status,
    #[command(about = Method::NodeStop.summary())]
    Stop {
        /// End the Sessions first
        #[arg(long)]
        sessions: bool,
        #[command(flatten)]
        changing: Changing,
    },
    #[command(about = Method::NodeRestart.summary())]
    Restart(Changing),
    #[command(about = Method::NodeResources.summary())]
    Resources,
    #[command(about = Method::NodeMetrics.summary())]
    Metrics,
    #[command(about = Method::NodeInstall.summary())]
    Install(Consent),
    #[command(about = Method::NodeUninstall.summary())]
    Uninstall(Consent),
    #[command(about = Method::NodeCheck.summary())]
    Check,
}

#[derive(Args)]
pub(crate) struct Paging {
    /// List at most this many, up to 1000 [default: 50]
    #[arg(long, value_name = "COUNT")]
    pub(crate) limit: Option<u32>,
    /// Go on from where a page ended
    #[arg(long, value_name = "CURSOR")]
    pub(crate) after: Option<String>,
}

#[derive(Args)]
pub(crate) struct Changing {
    /// A name for this change. Repeating it gives the first result again, and does nothing twice
    #[arg(long, value_name = "ID", help_heading = "For scripts")]
    pub(crate) command_id: Option<CommandId>,
}

#[derive(Args)]
pub(crate) struct Revision {
    /// Refuse unless it is at this revision
    #[arg(long, value_name = "NUMBER", help_heading = "For scripts")]
    pub(crate) expected_revision: Option<u64>,
}

#[derive(Args)]
pub(crate) struct Confirming {
    #[command(flatten)]
    pub(crate) consent: Consent,
    #[command(flatten)]
    pub(crate) changing: Changing,
}

#[derive(Args)]
pub(crate) struct Consent {
    /// Go ahead without asking
    #[arg(long, short, conflicts_with = "confirm_stdin")]
    pub(crate) yes: bool,
    /// Show what it would do, and change nothing
    #[arg(long, conflicts_with = "confirm_stdin")]
    pub(crate) dry_run: bool,
    /// Carry out the `--json --dry-run` preview that is on standard input
    #[arg(long, help_heading = "For scripts")]
    pub(crate) confirm_stdin: bool,
}

/// For an enum, by its names in JSON.
fn one_of<T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static, const N: usize>(
    words: [&'static str; N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

/// Prints the help that was asked for, or what is wrong with the arguments, and returns the exit status.
pub(crate) fn refuse(error: &clap::Error, words: &[OsString]) -> u8 {
    let own: Vec<_> = words.iter().skip(1).take_while(|argument| *argument != "--").collect();
    if error.use_stderr() && own.iter().any(|argument| *argument == "--json") {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let is_bare_scope = error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
        let message = if is_bare_scope { "a command is missing" } else { message };
        Printer::new(true).error(&Error::invalid(message, "add --help to see the usage"));
    } else if error.kind() == clap::error::ErrorKind::DisplayHelp {
        let _ = crate::describe::parser().try_get_matches_from(words).map_err(|help| help.print());
    } else {
        let _ = error.print();
    }
    let named: Vec<_> = own.iter().filter_map(|it| it.to_str()).filter(|it| !it.starts_with('-')).collect();
    // So that a refusal is never taken for the command's own status.
    match named[..] {
        _ if !error.use_stderr() => 0,
        ["exec", ..] | ["session", "exec", ..] => status::of_launch(Code::InvalidInput),
        _ => status::of(Code::InvalidInput),
    }
}
