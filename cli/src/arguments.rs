//! What can be typed.

use std::ffi::OsString;

use clap::{Args, Parser, Subcommand, ValueEnum};
use maia_api::{Code, Error};
use maia_plan::Bytes;
use maia_policy_compiler::{Flags, Operation};

use crate::print::{Printer, status};

pub(crate) const FIRST_STEPS: &str = "\
Maia runs commands in a sandbox.

  maia exec -- COMMAND             run a command, contained, in this project
  maia doctor                      check that this host can, and how to fix it if not
  maia policy show                 see what a command would be given
  maia policy explain read PATH    ask about one path
  maia help                        all commands
";

/// A Linux sandbox supervisor and resource governor for coding agents
#[derive(Parser)]
#[command(name = "maia", version)]
pub(crate) struct Arguments {
    /// Print results and errors as one line of JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Never ask a question
    #[arg(long, global = true)]
    no_input: bool,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

impl Arguments {
    pub(crate) fn read() -> Result<Self, clap::Error> {
        let words: Vec<_> = std::env::args_os().collect();
        match &words[..] {
            // The usual launch has nothing to parse, and building the parser would add a twentieth to it.
            [_, scope, dashes, command @ ..] if scope == "exec" && dashes == "--" && !command.is_empty() => {
                let exec = Exec { explain: false, command: command.into(), policy: Policy::default() };
                Ok(Self { json: false, no_input: false, command: Some(Command::Exec(exec)) })
            }
            _ => Self::try_parse_from(words),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a command in the foreground, contained
    #[command(after_help = "Example: maia exec --read ~/datasets --memory 4G -- cargo test")]
    Exec(Exec),
    /// Check that this host can launch, and give the fix for what it lacks
    Doctor,
    /// See, check and write Execution Profiles
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Start and stop the Node, which launches Sessions
    #[command(subcommand)]
    Node(NodeCommand),
    /// Print the version
    Version,
}

#[derive(Args)]
pub(crate) struct Exec {
    /// Print the policy that the command would get, and do not run it
    #[arg(long)]
    pub(crate) explain: bool,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "explain")]
    pub(crate) command: Vec<OsString>,
    #[command(flatten)]
    pub(crate) policy: Policy,
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// List the profiles that have names
    List,
    /// Show all that a launch from this folder would be given
    #[command(after_help = "Example: maia policy show -x read-only")]
    Show(Policy),
    /// Write a profile to start from
    #[command(after_help = "Example: maia policy init datasets")]
    Init {
        /// Make it your own profile with this name. Without it, it is the repository's default
        name: Option<String>,
    },
    /// Report every error in a profile
    #[command(after_help = "Example: maia policy check .maia/execution-profiles/default.jsonc")]
    Check {
        /// A file, or the name of a profile
        file: OsString,
    },
    /// Print the JSON Schema of a profile
    Schema,
    /// Say whether a path could be read or written, and which rule decides
    #[command(after_help = "Example: maia policy explain --deny secrets read secrets/key")]
    Explain {
        operation: FileOperation,
        path: OsString,
        #[command(flatten)]
        policy: Policy,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FileOperation {
    Read,
    Write,
}

impl From<FileOperation> for Operation {
    fn from(operation: FileOperation) -> Self {
        match operation {
            FileOperation::Read => Self::Read,
            FileOperation::Write => Self::Write,
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum NodeCommand {
    /// Start the Node, unless it is running. Any command that needs it does so too
    Start,
    /// Say whether the Node is running, without starting it
    Status,
    /// Stop the Node. Sessions keep running
    Stop {
        /// End the Sessions first
        #[arg(long)]
        sessions: bool,
    },
    /// Stop the Node and start it again. Sessions keep running
    Restart,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Policy")]
pub(crate) struct Policy {
    /// workspace-write (the default), read-only, or a profile of your own
    #[arg(short = 'x', long, value_name = "NAME|FILE")]
    execution_profile: Option<OsString>,
    /// Show a file or folder read-only
    #[arg(long, value_name = "PATH")]
    read: Vec<OsString>,
    /// Show a file or folder writable
    #[arg(long, value_name = "PATH")]
    write: Vec<OsString>,
    /// Hide part of a grant
    #[arg(long, value_name = "PATH")]
    deny: Vec<OsString>,
    /// Pass or set a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Limit memory and swap together, as in 4GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Limit processor time, as in 0.5
    #[arg(long, value_name = "COUNT")]
    cpus: Option<String>,
    /// Limit processes and threads
    #[arg(long, value_name = "COUNT")]
    processes: Option<String>,
    /// Limit /tmp and /dev/shm together
    #[arg(long, value_name = "SIZE")]
    tmp: Option<String>,
    /// End the command after this long, as in 10m
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Run without a control group: no limit on memory, processes or processors
    #[arg(long)]
    no_limits: bool,
    // The policy compiler refuses these three, with its reason.
    #[arg(long, hide = true)]
    net: Vec<String>,
    #[arg(long, hide = true)]
    host_port: Vec<String>,
    #[arg(long, hide = true)]
    publish: Vec<String>,
}

impl From<Policy> for Flags {
    fn from(policy: Policy) -> Self {
        let bytes = |values: Vec<OsString>| values.into_iter().map(Bytes).collect();
        Self {
            execution_profile: policy.execution_profile.map(Bytes),
            read: bytes(policy.read),
            write: bytes(policy.write),
            deny: bytes(policy.deny),
            env: bytes(policy.env),
            memory: policy.memory,
            cpus: policy.cpus,
            processes: policy.processes,
            tmp: policy.tmp,
            timeout: policy.timeout,
            no_limits: policy.no_limits,
            net: policy.net,
            host_port: policy.host_port,
            publish: policy.publish,
        }
    }
}

/// Prints the help that was asked for, or what is wrong with the arguments, and returns the exit status.
pub(crate) fn refuse(error: &clap::Error) -> u8 {
    let own: Vec<_> = std::env::args_os().skip(1).take_while(|argument| argument != "--").collect();
    if error.use_stderr() && own.iter().any(|argument| argument == "--json") {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Printer::new(true).error(&Error::new(Code::InvalidInput, message, "add --help to see the usage"));
    } else {
        let _ = error.print();
    }
    // So that a refusal is never taken for the command's own status.
    match own.iter().find(|argument| !argument.as_encoded_bytes().starts_with(b"-")) {
        _ if !error.use_stderr() => 0,
        Some(scope) if scope == "exec" => status::of_launch(Code::InvalidInput),
        _ => status::of(Code::InvalidInput),
    }
}
