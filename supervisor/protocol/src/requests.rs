//! From control to the supervisor, and back.

use derive_more::{From, TryInto};
use maia_agents::Brief;
use maia_api::exec::Streams;
use maia_api::node::Finding;
use maia_api::resources::{Containment, Disk, Host};

use maia_api::{Caller, Error, GrantId, Home, SessionId, policy};
use maia_channel::Channel;
use maia_plan::agent::{Account, Permission};
use maia_plan::network::Rule;
use maia_plan::{Bytes, LiveLimits, Usage, Wishes};
use maia_policy_compiler::{Admission, Errand, Flags, Offer, Pin, Settings};
use serde::{Deserialize, Serialize};

use crate::terminal::Opening;
use crate::visit::Hello;

// Names a sandbox's control groups and its keeper's socket. It is made before any Session is meant for it.
maia_api::id!(SandboxId, "sandbox");

/// What control is started with.
pub struct Startup {
    pub home: Home,
    pub settings: Settings,
    /// The supervisor's.
    pub pid: i32,
    pub control_groups: Vec<String>,
    pub containment: Containment,
    pub owner_name: Option<String>,
    /// Control's first message says whether the store opened. The supervisor makes no keeper before it.
    pub channel: Channel<Result<Grants, Error>, ()>,
}

/// All that are in force.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    pub admissions: Vec<Admission>,
    pub hosts: Vec<RememberedHost>,
    /// Each with the roots of the Projects that it is granted to.
    pub connections: Vec<(Offer, Vec<Bytes>)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RememberedHost {
    pub id: GrantId,
    /// The Project's root.
    pub project: Bytes,
    pub rule: Rule,
}

pub type ControlChannel = Channel<Request, Result<Answer, Error>>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Check,
    ListProfiles(Caller),
    ShowPolicy(Caller, policy::Show),
    CheckPolicy(Caller, policy::Check),
    /// Where [`Request::InitPolicy`] would write, if it may.
    PlaceProfile(Caller, policy::Init),
    InitPolicy(Caller, policy::Init),
    Explain(Caller, policy::Explain),
    Examine(Caller, policy::Admit),
    Suggest(Caller, policy::Suggest),
    Admit(Grants),
    /// Reads rules that a running Session is to be given, and holds them to the ceiling.
    CheckHosts(Vec<String>),
    Locate(Caller),
    /// What a launch would get, without launching.
    Resolve(Caller, Flags),
    Pin(Caller, Flags),
    /// Comes with the keeper's end of its first visit, then those that [`Holder`] names.
    Launch(Box<Launch>),
    Survey(Survey),
    /// The real paths of those of these folders that no Session has been able to write to.
    Untouched(Vec<Bytes>),
    /// Whether this git folder appeared while a Session ran.
    IsSessionsOwn(Bytes),
    /// Removes what a workspace's Sessions have kept privately of its git folder.
    Forget(Place, Forgotten),
    Measure(Probe),
    /// Checks the limits that the flags name, and sets them on the sandbox if there is one.
    Limit(Flags, Option<SandboxId>),
    /// A sandbox that an earlier Node made has ended.
    Tidy(SandboxId),
    /// The Node is to end, and these sandboxes to stay. A descriptor that comes with it is closed once all the
    /// rest has gone.
    Finish(Vec<SandboxId>),
}

#[derive(Debug, Serialize, Deserialize, From, TryInto)]
pub enum Answer {
    Done(Done),
    Is(bool),
    Findings(Vec<Finding>),
    Profiles(Vec<policy::ListedProfile>),
    Policy(policy::Report),
    Written(policy::Written),
    Explanation(policy::Explanation),
    Suggestions(policy::Suggestions),
    Hosts(Vec<Rule>),
    Folders(Vec<Bytes>),
    Examined(Examined),
    Place(Place),
    Foreseen(Foreseen),
    Pin(Pin),
    Reading(Reading),
    Limits(LiveLimits),
    Launch(Outcome),
    Appeared(Appeared),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub workspace: Bytes,
    /// The main work tree, if the workspace is a linked one. Otherwise the workspace.
    pub project: Bytes,
    /// The workspace, or for a worktree of Maia's, the work tree that it was asked for in.
    pub checkout: Bytes,
    pub git: Option<GitPlace>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GitPlace {
    /// Has the workspace's HEAD and index.
    pub own: Bytes,
    pub common: Bytes,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Forgotten {
    /// For a worktree of Maia's that is going.
    All,
    /// The state of a rebase, or of a series of cherry-picks.
    Rebase,
    /// The private parts of those of these git folders that have gone.
    Gone(Vec<Bytes>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    pub folders: Vec<Bytes>,
    /// What a policy's report calls guarded.
    pub known: Vec<String>,
}

/// New repositories, and new files that host tools act on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Appeared(pub Vec<Bytes>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Examined {
    pub place: Place,
    pub admission: Admission,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub place: Place,
    /// As JSON.
    pub policy: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub session: SessionId,
    /// Given back in the keeper's hello.
    pub note: String,
    pub caller: Caller,
    pub work: Work,
    pub arguments: Vec<Bytes>,
    pub holder: Holder,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    Session {
        flags: Box<Flags>,
        /// The policy's wishes have been seen to, and the workspace is to be recorded again at the end.
        is_recorded: bool,
        /// The ID of the Connection whose cap and holds have let it in.
        seat: Option<String>,
        /// Workspaces that other Sessions write to, each with what to tell a caller who is about to as well.
        busy: Vec<(Bytes, String)>,
    },
    Errand(Errand),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Launched(Box<Launched>),
    /// Nothing has been launched, and the descriptors come back.
    Wishes(Place, Wishes),
    /// The same, for want of a seat with the Connection that has this ID.
    Unseated(String),
}

/// What holds the other end of the command's input and output.
#[derive(Debug, Serialize, Deserialize)]
pub enum Holder {
    /// Comes with the caller's connection, then the streams' descriptors.
    Caller { streams: Streams, watches_files: bool },
    /// Comes with the output file, then an executor's transcript. The launch is refused unless it gets what has been `recorded`.
    /// `input` is for a command that is no terminal and no executor.
    Keeper {
        run: u32,
        recorded: Resolved,
        terminal: Option<Opening>,
        executor: Option<Box<Brief>>,
        input: Option<Bytes>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launched {
    pub sandbox: SandboxId,
    pub hello: Hello,
    /// As JSON.
    pub policy: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Foreseen {
    pub resolved: Resolved,
    pub limits: LiveLimits,
    pub wishes: Wishes,
    pub writes_workspace: bool,
    pub account: Option<Account>,
    pub permission: Option<Permission>,
    /// Which of the caller's variables the launch depends on.
    pub consulted: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Probe {
    pub detail: Detail,
    pub sandboxes: Vec<SandboxId>,
    /// No other is running, so the counters of any other can be closed.
    pub names_all: bool,
    pub folders: Vec<Bytes>,
}

/// Each has processor time and the peak of memory for every sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Glance,
    /// And how much each has written.
    Writes,
    /// And the host's load, memory and pressure.
    Headroom,
    Full,
}

/// In the order of the [`Probe`]. What could not be measured is `None`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reading {
    pub host: Host,
    pub sandboxes: Vec<Option<SandboxReading>>,
    pub disks: Vec<Option<Disk>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SandboxReading {
    pub usage: Usage,
    /// To pipes and to files in memory too.
    pub written_anywhere: Option<u64>,
    pub file_memory_bytes: Option<u64>,
}
