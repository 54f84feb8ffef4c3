//! Every operation, declared once.

use maia_plan::agent::Role;
use schemars::{JsonSchema, Schema, schema_for};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Changed, List, agent, approval, audit, connection, denial, event, exec, hold, network, node, policy,
    project, receipt, resources, routine, session, terminal, transcript, turn, verify, work,
};

/// An operation's input.
pub trait Operation: Clone + Serialize + DeserializeOwned + JsonSchema {
    const METHOD: Method;
    type Output: Serialize + DeserializeOwned + JsonSchema;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Read,
    /// Takes a command ID, and leaves a receipt.
    Change,
    /// A change that only the operator may make, after a preview.
    Confirmed,
    /// Keeps the connection while a command runs. It leaves a receipt, and cannot be retried.
    Stream,
    /// Done by `maia` itself, and not offered on the socket.
    Local,
}

/// Who may call an operation. Each may call what the later ones may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    Operator,
    /// An agent of the operator's, through `maia mcp`.
    Coordinator,
    /// A Session, for its own children.
    Orchestrator,
    /// A Session, for itself.
    Worker,
}

impl From<Role> for Audience {
    fn from(role: Role) -> Self {
        match role {
            Role::Worker => Self::Worker,
            Role::Orchestrator => Self::Orchestrator,
        }
    }
}

macro_rules! audience {
    () => {
        Audience::Operator
    };
    ($audience:ident) => {
        Audience::$audience
    };
}

macro_rules! operations {
    ($($variant:ident $name:literal $kind:ident $([$audience:ident])? $input:path => $output:ty, $summary:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Method {
            $($variant),*
        }

        impl Method {
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant),*].into_iter()
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind),* }
            }

            pub fn audience(self) -> Audience {
                match self { $(Self::$variant => audience!($($audience)?)),* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }

            /// Of its input and its result.
            pub fn schemas(self) -> (Schema, Schema) {
                match self { $(Self::$variant => (schema_for!($input), schema_for!($output))),* }
            }
        }

        $(impl Operation for $input {
            const METHOD: Method = Method::$variant;
            type Output = $output;
        })*
    };
}

operations! {
    Exec "exec" Stream exec::Exec => exec::Event,
        "Run a command in the foreground, contained";
    Doctor "doctor" Local node::Doctor => node::Diagnosis,
        "Check that this host can launch, and give the fix for what it lacks";
    Verify "verify" Local verify::Verify => verify::Verified,
        "Try to break out of a policy on this host, and report what held";
    Completion "completion" Local node::Completion => node::Script,
        "Print the script with which a shell completes Maia's commands";
    Package "package" Local node::Package => node::Packaged,
        "Lay out a system package's files: programs, units, AppArmor profile, manual and completions";
    Version "version" Local node::Version => node::Versioned,
        "Print the version";
    Help "help" Local node::Help => node::Commands,
        "Describe a command, or with --json all of them";

    SessionCreate "session.create" Change [Orchestrator] session::Create => Changed<session::One>,
        "Start a command or a coding agent in the background, contained. It outlives you and the Node";
    SessionList "session.list" Read [Orchestrator] session::List => session::Listed,
        "List this Project's Sessions, newest first";
    SessionShow "session.show" Read [Worker] session::Show => session::Shown,
        "Show a Session: its state, what was enforced, and why it ended";
    SessionWait "session.wait" Read [Orchestrator] session::Wait => session::One,
        "Wait until a Session has ended, or is in a given state";
    SessionLogs "session.logs" Read [Orchestrator] session::Logs => session::Output,
        "Print what a Session has written";
    SessionStart "session.start" Change session::Start => Changed<session::One>,
        "Run a Session's command again, unless it is running";
    SessionResume "session.resume" Change session::Resume => Changed<session::One>,
        "The same as start: the ID, the private home and the output are kept";
    SessionStop "session.stop" Change [Orchestrator] session::Stop => Changed<session::One>,
        "Send SIGTERM to all of a Session's processes, wait, then kill them";
    SessionPause "session.pause" Change session::Pause => Changed<session::One>,
        "Freeze all of a Session's processes. They keep their memory";
    SessionUnpause "session.unpause" Change session::Unpause => Changed<session::One>,
        "Let a paused Session go on";
    SessionUpdate "session.update" Change session::Update => Changed<session::One>,
        "Change a Session's limits, at once and for its later runs";
    SessionGrant "session.grant" Confirmed network::Grant => Changed<network::Granted>,
        "Let a running Session reach more hosts, at once";
    SessionRevoke "session.revoke" Confirmed network::Revoke => Changed<session::One>,
        "Take hosts away from a running Session, and close its connections to them";
    SessionDenials "session.denials" Read [Worker] denial::Read => denial::Denied,
        "Show what a Session was refused, why, and the flag that would allow it";
    SessionAudit "session.audit" Read audit::Audit => audit::Audited,
        "Show on one page what a Session was given, reached, was refused, changed and used";
    SessionObserve "session.observe" Read [Coordinator] resources::Observe => resources::Observed,
        "Show what Sessions are using";
    SessionRename "session.rename" Change session::Rename => Changed<session::One>,
        "Change a Session's title or labels";
    SessionDiff "session.diff" Read [Orchestrator] work::Diff => work::Differences,
        "Show what a Session with --base or --snapshot has changed";
    SessionUndo "session.undo" Confirmed work::Undo => Changed<session::One>,
        "Put back the files and the branch as they were before a Session. A second undo reverses the first";
    SessionPush "session.push" Confirmed work::Push => Changed<work::Pushed>,
        "Push a Session's branch, with your credentials";
    SessionArchive "session.archive" Change session::Archive => Changed<session::One>,
        "Put an ended Session out of the lists, for good. Its worktree is committed and removed";
    SessionExec "session.exec" Stream exec::Enter => exec::Event,
        "Run another command in a running Session's sandbox";
    SessionTranscript "session.transcript" Read [Orchestrator] transcript::Read => transcript::Excerpt,
        "Print an executor's messages, commands and file changes";

    TurnSend "session.turn.send" Change [Orchestrator] turn::Send => Changed<turn::One>,
        "Send a message to a Session's executor. It runs after those before it";
    TurnShow "session.turn.show" Read [Orchestrator] turn::Show => turn::Shown,
        "Show a turn: its state, its reply, and why it failed";
    TurnWait "session.turn.wait" Read [Orchestrator] turn::Wait => turn::Shown,
        "Wait until a turn has ended, and give its reply";
    TurnQueue "session.turn.queue" Read [Orchestrator] turn::Queue => turn::Pending,
        "List a Session's running turn, and those that wait";
    TurnCancel "session.turn.cancel" Change [Orchestrator] turn::Cancel => Changed<turn::One>,
        "Take a turn out of the queue";
    TurnInterrupt "session.turn.interrupt" Change [Orchestrator] turn::Interrupt => Changed<turn::One>,
        "End the running turn, and the command that it is running";

    ApprovalList "session.approval.list" Read [Orchestrator] approval::List => List<approval::Approval>,
        "List what executors are waiting for a person to decide";
    ApprovalShow "session.approval.show" Read [Orchestrator] approval::Show => approval::One,
        "Show all that an approval asks, and its digest";
    ApprovalApprove "session.approval.approve" Confirmed approval::Approve => Changed<approval::One>,
        "Let one tool call go ahead";
    ApprovalDeny "session.approval.deny" Confirmed approval::Deny => Changed<approval::One>,
        "Refuse one tool call";
    ApprovalAnswer "session.approval.answer" Confirmed approval::Answer => Changed<approval::One>,
        "Answer an executor's question";

    LoginGateway "login.gateway" Confirmed connection::LoginGateway => Changed<connection::One>,
        "Store a model API's address and key. The key never enters a sandbox";
    LoginClaude "login.claude" Confirmed connection::LoginClaude => Changed<connection::Prepared>,
        "Sign in to Claude Code, contained. Its token is then inside the Sessions that use it";
    LoginCodex "login.codex" Confirmed connection::LoginCodex => Changed<connection::Prepared>,
        "Sign in to Codex, contained. Its token is then inside the Sessions that use it";
    ConnectionList "connection.list" Read [Coordinator] connection::List => List<connection::Connection>,
        "List the Connections";
    ConnectionShow "connection.show" Read connection::Show => connection::One,
        "Show a Connection, and where it is granted";
    ConnectionEnable "connection.enable" Confirmed connection::Enable => Changed<connection::One>,
        "Let Sessions start with a Connection again";
    ConnectionDisable "connection.disable" Confirmed connection::Disable => Changed<connection::One>,
        "Let no Session start with a Connection";
    ConnectionRemove "connection.remove" Confirmed connection::Remove => Changed<connection::One>,
        "Delete a Connection, with its key or its sign-in";
    ConnectionCapacitySet "connection.capacity.set" Confirmed connection::SetCapacity => Changed<connection::One>,
        "Set how many Sessions may use a Connection at once";
    ConnectionGrantSet "connection.grant.set" Confirmed connection::SetGrant => Changed<connection::One>,
        "Let a Project's Sessions use a Connection, or take that back";
    ConnectionGrantList "connection.grant.list" Read connection::ListGrants => List<connection::Granted>,
        "List the Projects that Connections are granted to";
    Mcp "mcp" Local agent::Mcp => (),
        "Serve Maia's operations to an agent, as MCP tools on standard input and output";
    Skill "skill" Local agent::Skill => agent::SkillText,
        "Print the Skill that teaches an agent to drive Maia";

    TerminalCreate "terminal.create" Change terminal::Create => Changed<session::One>,
        "Start your shell, or a command, in a contained terminal that you can leave and come back to";
    TerminalList "terminal.list" Read terminal::List => session::Listed,
        "List this Project's terminals, newest first";
    TerminalAttach "terminal.attach" Stream terminal::Attach => terminal::Event,
        "Show a terminal in yours, and type into it";
    TerminalRead "terminal.read" Read terminal::Read => terminal::Text,
        "Print a terminal's history, or its screen, as plain text";
    TerminalWait "terminal.wait" Read terminal::Wait => terminal::Waited,
        "Wait until a terminal has printed something, or its program has ended";
    TerminalInputWrite "terminal.input.write" Change terminal::Write => Changed<terminal::Steered>,
        "Type text and keys into a terminal";
    TerminalResize "terminal.resize" Change terminal::Resize => Changed<terminal::Steered>,
        "Change a terminal's size";
    TerminalSignal "terminal.signal" Change terminal::Signal => Changed<terminal::Steered>,
        "Send a signal to the job in a terminal's foreground";
    TerminalClose "terminal.close" Change terminal::Close => Changed<session::One>,
        "Hang up a terminal, end all that runs in it, and forget its history";

    RoutineCreate "routine.create" Confirmed routine::Create => Changed<routine::Created>,
        "Run a command or a coding agent on a schedule, contained";
    RoutineList "routine.list" Read routine::List => List<routine::Listed>,
        "List this Project's Routines, newest first";
    RoutineShow "routine.show" Read routine::Show => routine::Shown,
        "Show a Routine, and its last 20 fires";
    RoutinePause "routine.pause" Change routine::Pause => Changed<routine::One>,
        "Stop a Routine from firing, until it is resumed. A Session that is running goes on";
    RoutineResume "routine.resume" Change routine::Resume => Changed<routine::One>,
        "Let a Routine fire again, from its next slot";
    RoutineDisable "routine.disable" Confirmed routine::Disable => Changed<routine::One>,
        "End a Routine for good. Its Sessions stay";
    RoutineRun "routine.run" Confirmed routine::Run => Changed<routine::OneFire>,
        "Fire a Routine now, as its schedule would";
    RoutineWait "routine.wait" Read routine::Wait => routine::OneFire,
        "Wait until no fire of a Routine is under way, and give the last";

    PolicyList "policy.list" Read policy::List => List<policy::ListedProfile>,
        "List the profiles that have names";
    PolicyShow "policy.show" Read policy::Show => policy::Report,
        "Show all that a launch from this folder would be given";
    PolicyInit "policy.init" Change policy::Init => Changed<policy::Written>,
        "Write a profile to start from";
    PolicyCheck "policy.check" Read policy::Check => policy::Checked,
        "Report every error in a profile";
    PolicySchema "policy.schema" Local policy::Schema => policy::ProfileSchema,
        "Print the JSON Schema of a profile";
    PolicyExplain "policy.explain" Read policy::Explain => policy::Explanation,
        "Say whether a path could be read or written or a host reached, and which rule decides";
    PolicySuggest "policy.suggest" Read policy::Suggest => policy::Suggestions,
        "Give the few flags that would show these paths";
    PolicyAdmit "policy.admit" Confirmed policy::Admit => Changed<project::OneGrant>,
        "Let a repository's profile widen, as it is now";

    ProjectRegister "project.register" Change project::Register => Changed<project::One>,
        "Register or name the current folder's Project. A launch registers it too";
    ProjectList "project.list" Read project::List => List<project::Project>,
        "List the Projects";
    ProjectShow "project.show" Read project::Show => project::Shown,
        "Show a Project, with its grants and holds";
    GuardShow "project.guard.show" Read [Worker] project::ShowGuard => project::Guarded,
        "Show how deep orchestrators may go in a Project, and how many children each may have";
    GuardSet "project.guard.set" Confirmed project::SetGuard => Changed<project::Guarded>,
        "Set how deep orchestrators may go in a Project, and how many children each may have";
    GrantList "project.grant.list" Read project::ListGrants => List<project::Grant>,
        "List the profiles that have been admitted, and the hosts that are remembered";
    GrantRevoke "project.grant.revoke" Confirmed project::Revoke => Changed<project::OneGrant>,
        "Take back a profile's admission, or a remembered host";

    HoldPlace "hold.place" Confirmed hold::Place => Changed<hold::One>,
        "Refuse new work in a Project, with a Connection, or on the whole Node";
    HoldRelease "hold.release" Confirmed hold::Release => Changed<hold::One>,
        "Lift a hold";
    HoldList "hold.list" Read hold::List => List<hold::Hold>,
        "List the holds";

    ReceiptList "receipt.list" Read receipt::List => List<receipt::Receipt>,
        "List the receipts, newest first";
    ReceiptShow "receipt.show" Read receipt::Show => receipt::One,
        "Show a receipt";
    ReceiptVerify "receipt.verify" Read receipt::Verify => receipt::Verified,
        "Check that no receipt was edited, removed or reordered, and print the head";
    EventsRead "events.read" Read event::Read => event::Page,
        "Read the journal of events, oldest first";

    NodeStart "node.start" Local node::Start => node::State,
        "Start the Node, unless it is running. Any command that needs it does so too";
    NodeStatus "node.status" Read node::Status => node::State,
        "Say whether the Node is running, without starting it";
    NodeStop "node.stop" Change node::Stop => Changed<node::Stopped>,
        "Stop the Node. Sessions keep running";
    NodeRestart "node.restart" Local node::Restart => node::State,
        "Stop the Node and start it again. Sessions keep running";
    NodeResources "node.resources" Read [Coordinator] resources::Read => resources::Resources,
        "Show the host's room, and where it goes";
    NodeMetrics "node.metrics" Local resources::Metrics => resources::Exposition,
        "Print the same in Prometheus's text format";
    Top "top" Local resources::Top => resources::Resources,
        "Watch the host and its Sessions, and pause or stop them";
    NodeInstall "node.install" Local node::Install => node::Installed,
        "Have systemd keep the Node running, through logouts and reboots";
    NodeUninstall "node.uninstall" Local node::Uninstall => node::Installed,
        "Undo `node install`. Sessions and records stay";
    NodeCheck "node.check" Read node::Check => node::Findings,
        "Say what the Node finds of each thing that a launch needs";
}

impl Method {
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|method| method.name() == name)
    }

    pub fn is_open_to(self, caller: Audience) -> bool {
        caller <= self.audience()
    }

    /// Whether the same input means something else in another folder.
    pub fn depends_on_folder(self) -> bool {
        use Method::*;
        matches!(
            self,
            Exec | SessionCreate
                | TerminalCreate
                | RoutineCreate
                | PolicyInit
                | PolicyAdmit
                | ProjectRegister
                | GuardSet
                | ConnectionGrantSet
        )
    }

    /// Whether its input could be guessed from a plain digest, as a typed password could.
    pub fn may_carry_secret(self) -> bool {
        use Method::*;
        matches!(
            self,
            TerminalInputWrite | SessionCreate | TurnSend | ApprovalAnswer | LoginGateway | RoutineCreate
        )
    }

    /// The field of its input that a preview leaves out.
    pub fn secret_field(self) -> Option<&'static str> {
        (self == Self::LoginGateway).then_some("apiKey")
    }

    /// These keep their form, so that any version can see and stop a Node of any other.
    pub fn suits_every_version(self) -> bool {
        matches!(self, Self::NodeStatus | Self::NodeStop)
    }
}
