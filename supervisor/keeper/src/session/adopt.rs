//! Takes a Session over from the supervisor, with its descriptors in the order in which they are sent.

use std::fs::File;
use std::io;
use std::sync::Arc;

use maia_channel::Channel;
use maia_egress::{Egress, Gateway, Role, Setup};
use maia_plan::agent::NODE;
use maia_sandbox::{Manner, Order};
use rustix::process::Uid;

use super::Session;
use crate::clock::Clock;
use crate::door::Door;
use crate::executor::Executor;
use crate::guests::Guests;
use crate::journal::Journal;
use crate::misses::Misses;
use crate::recorder::Recorder;
use crate::relay::Relay;
use crate::terminal::Terminal;
use crate::views::Views;
use crate::{Adopt, Post, Purpose, StandIn};

impl Session {
    pub(crate) fn adopt(
        adopt: Adopt,
        post: Post,
        owner: Uid,
        mut supervisor: Channel<(), Adopt>,
    ) -> io::Result<Self> {
        let mut take =
            |count| (0..count).map(|_| supervisor.take_descriptor()).collect::<io::Result<Vec<_>>>();
        let (views, tripwire) =
            (Views::new(take(adopt.view_count)?), take(2 * usize::from(adopt.has_tripwire))?);
        let rules = adopt.hello.enforcement.network.clone();
        let journal = Journal::new(adopt.summary_bytes, &rules);
        if let Purpose::Session { git_fallback: Some(why), .. } = &adopt.purpose {
            journal.note_gap(why);
        }
        let (observer, mut ports, proxy, pulse) =
            (Box::new(journal.clone()), adopt.ports, adopt.proxy, Arc::default());
        let has_role = ports.services.extract_if(.., |address| *address == NODE).count() > 0;
        let gateway = adopt.stand_in.map(|StandIn { token, patience }| {
            let secret =
                serde_json::from_reader(io::BufReader::new(File::from(supervisor.take_descriptor()?)))?;
            io::Result::Ok(Gateway::new(secret, token, patience, Arc::clone(&pulse)))
        });
        let gateway = gateway.transpose()?;
        let mut egress = Egress::new(Setup { porter: post.porter, rules, ports, proxy, gateway, observer });
        for port in adopt.published {
            egress.add(Role::Published(port), supervisor.take_descriptor()?);
        }
        let terminal = adopt.terminal.map(|it| Terminal::new(it, &adopt.hello, adopt.rights.clone()).into());
        let mut session = Self {
            init: post.init,
            clock: Clock::start(adopt.hello.enforcement.limits.timeout_ms),
            door: Door::new(post.listener, owner, adopt.hello, supervisor.take_descriptor()?),
            caller: None,
            output: None,
            recorder: None,
            terminal,
            executor: None,
            entrance: None,
            has_role,
            guests: Guests::default(),
            egress,
            journal,
            misses: Misses::default(),
            meters: post.meters,
            is_paused: false,
            views,
            tripwire,
            purpose: adopt.purpose,
        };
        let second = supervisor.take_descriptor()?;
        if adopt.manner == Manner::Foreground {
            session.caller = Some(Relay::new(second, supervisor.take_descriptors(), &adopt.rights));
            return Ok(session);
        }
        if let Some(brief) = adopt.executor {
            let ends =
                [supervisor.take_descriptor()?, supervisor.take_descriptor()?, supervisor.take_descriptor()?];
            session.executor = Some(Executor::new(*brief, ends, pulse)?.into());
        }
        // The file says that this run has begun before it can, so a Node that finds otherwise may launch again.
        let output = session.record_in(second)?;
        if adopt.terminal.is_none() {
            session.recorder = Some(Recorder::new(supervisor.take_descriptor()?, output)?);
            session.order(Order::Proceed);
        }
        (session.guests.usher, session.guests.rights) =
            (Some(Channel::new(supervisor.take_descriptor()?)), adopt.rights);
        Ok(session)
    }
}
