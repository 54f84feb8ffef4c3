//! `maia policy`, and the policy flags of every command that launches.

use std::ffi::OsString;

use clap::{Args, Subcommand, ValueEnum};
use maia_api::Method;
use maia_plan::Bytes;
use maia_plan::agent::{Permission, Role};
use maia_policy_compiler::{Flags, Operation};

use super::{Changing, Confirming, Paging, one_of};

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    #[command(about = Method::PolicyList.summary())]
    List(Paging),
    #[command(about = Method::PolicyShow.summary())]
    Show(Policy),
    #[command(about = Method::PolicyInit.summary())]
    Init {
        /// Make it your own profile with this name. Without it, it is the repository's default
        name: Option<String>,
        #[command(flatten)]
        changing: Changing,
    },
    #[command(about = Method::PolicyCheck.summary())]
    Check {
        /// A file, or the name of a profile
        file: OsString,
    },
    #[command(about = Method::PolicySchema.summary())]
    Schema,
    #[command(about = Method::PolicyExplain.summary())]
    Explain {
        operation: Attempt,
        #[arg(value_name = "PATH|HOST:PORT")]
        path: OsString,
        #[command(flatten)]
        policy: Policy,
    },
    #[command(about = Method::PolicySuggest.summary())]
    Suggest {
        #[arg(value_parser = ["read", "write"])]
        access: String,
        #[arg(required = true)]
        paths: Vec<OsString>,
        #[command(flatten)]
        policy: Policy,
    },
    #[command(about = Method::PolicyAdmit.summary())]
    Admit {
        /// A file, or the name of a profile
        #[arg(required_unless_present = "confirm_stdin")]
        file: Option<OsString>,
        #[command(flatten)]
        confirming: Confirming,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Attempt {
    Read,
    Write,
    Connect,
}

impl From<Attempt> for Operation {
    fn from(operation: Attempt) -> Self {
        match operation {
            Attempt::Read => Self::Read,
            Attempt::Write => Self::Write,
            Attempt::Connect => Self::Connect,
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Policy")]
pub(crate) struct Policy {
    /// workspace-write (the default), read-only, online, or a profile of your own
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
    /// Allow TCP to a host, on ports 80 and 443 if none is given. *.example.com is any subdomain, and * any public host
    #[arg(long, value_name = "HOST[:PORT][=ADDRESS]")]
    net: Vec<String>,
    /// Let it reach this port of the host's loopback
    #[arg(long, value_name = "PORT")]
    host_port: Vec<String>,
    /// Offer its port on the host's loopback
    #[arg(long, value_name = "[HOSTPORT:]PORT")]
    publish: Vec<String>,
    /// Work in a new worktree and branch made from REF, not in your checkout
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Record the checkout first, for `session diff` and `session undo`
    #[arg(long)]
    snapshot: bool,
    /// Let its output use clipboard-write, clipboard-read, file-transfer or notifications in your terminal
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    terminal_allow: Vec<String>,
    /// Give it a model account
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
    /// Whether an executor's tool calls wait for a person [default: ask, but allow in a Routine]
    #[arg(long, value_parser = one_of::<Permission, _>(["ask", "allow"]))]
    permission: Option<Permission>,
    /// Let it call the Node through `maia mcp --worker`: about itself, or to start children too
    #[arg(long, value_parser = one_of::<Role, _>(["worker", "orchestrator"]))]
    role: Option<Role>,
    /// Pass or set a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    #[command(flatten)]
    limits: Limits,
    /// Limit /tmp and /dev/shm together
    #[arg(long, value_name = "SIZE")]
    tmp: Option<String>,
    /// Run without a control group: no limit on memory, processes or processors
    #[arg(long)]
    no_limits: bool,
}

// Those that can change while a Session runs.
#[derive(Args, Default)]
pub(crate) struct Limits {
    /// Limit memory and swap together, as in 4GiB
    #[arg(long, value_name = "SIZE")]
    pub(crate) memory: Option<String>,
    /// Limit processor time, as in 0.5
    #[arg(long, value_name = "COUNT")]
    pub(crate) cpus: Option<String>,
    /// Limit processes and threads
    #[arg(long, value_name = "COUNT")]
    pub(crate) processes: Option<String>,
    /// End the command after this long, as in 10m
    #[arg(long, value_name = "DURATION")]
    pub(crate) timeout: Option<String>,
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
            memory: policy.limits.memory,
            cpus: policy.limits.cpus,
            processes: policy.limits.processes,
            tmp: policy.tmp,
            timeout: policy.limits.timeout,
            no_limits: policy.no_limits,
            net: policy.net,
            host_port: policy.host_port,
            publish: policy.publish,
            base: policy.base,
            snapshot: policy.snapshot,
            terminal_allow: policy.terminal_allow,
            connection: policy.connection,
            permission: policy.permission,
            role: policy.role,
            fit: Default::default(),
            pin: None,
        }
    }
}
