//! A connection to a keeper: lines of JSON.

use maia_agents::{Order, Standing};
use maia_api::denial::Denials;
use maia_api::network::Allowance;
use maia_api::session::{End, Enforcement};
use maia_api::{Error, SessionId, Time, turn};
use maia_channel::{Channel, JsonLines};
use maia_plan::{Bytes, Command, LiveLimits};
use serde::{Deserialize, Serialize};

use crate::{Place, terminal};

pub const VERSION: u32 = 1;

/// The Node's end.
pub type Visit = Channel<Request, News, JsonLines>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Of several, the earliest deadline counts. The first `note` is given back with the end.
    Stop {
        grace_ms: u64,
        note: String,
        /// For a terminal: SIGHUP too, and its keeper does not stay.
        #[serde(default)]
        closes: bool,
    },
    /// Asks for one [`News::Output`], when more than this much has been written.
    Follow(u64),
    /// Comes with an output file, for a Session that had none, to write its end in.
    Record,
    /// With why, for a caller who is waiting. It is answered with [`News::Done`], as are the next four.
    Pause(String),
    Unpause,
    /// They are in force already, but for the time limit.
    Limits(LiveLimits),
    /// All the hosts that it may reach from now on.
    Network(Vec<Allowance>),
    /// Asks for [`News::Denials`].
    Denials,
    /// Another command in the sandbox. Comes with its caller's connection, then its streams.
    Enter(Command),
    Agent(Order),
    /// Asks for one [`News::Standing`], when its version is above this.
    Watch(u64),
    /// Asks for one [`News::Transcript`], when more than this much has been written.
    FollowTranscript(u64),
    /// Asks for [`News::Entrance`].
    Entrance,
    /// The visit is then for this alone.
    Terminal(terminal::Request),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// First, on every connection to the keeper's socket.
    Hello(Box<Hello>),
    /// The command's program has been loaded, since the hello.
    Running(Time),
    Output,
    Standing(Box<Standing>),
    Transcript,
    /// Comes with the socket on which a Session that has a role calls the Node.
    Entrance,
    Denials(Denials),
    Done,
    /// A terminal's keeper stays, and tells this again after each hello.
    Ended(Box<Finished>),
    Terminal(Result<terminal::Answer, Error>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub session: SessionId,
    pub run: u32,
    pub place: Place,
    pub enforcement: Enforcement,
    /// Host folders that it can write to.
    pub writable: Vec<Bytes>,
    /// What the Node gave at the launch.
    pub note: String,
    /// Here and not in a message of its own, so that a Node never knows of a Session without knowing that it runs.
    pub started_at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub started_at: Option<Time>,
    pub at: Time,
    pub end: End,
    pub stop_note: Option<String>,
    pub denials: Denials,
    /// No name has come or gone in the folders that it could write to.
    pub is_undisturbed: bool,
    /// Why its executor takes no more turns.
    #[serde(default)]
    pub executor_end: Option<turn::Reason>,
}
