//! Splits an executor's output into messages, carries out the Node's orders, and keeps the time.

use std::time::{Duration, Instant};

use maia_api::agent::Executor;
use maia_api::transcript::Item;
use maia_api::turn::Reason;
use serde_json::Value;

use crate::acp::Acp;
use crate::claude::Claude;
use crate::codex::Codex;
use crate::stage::{Effects, LONGEST_TEXT, Protocol, Stage, cut};
use crate::{Brief, Order, Pulse, Standing};

/// Room for a few images.
const LONGEST_LINE: usize = 16 << 20;
/// Each is at least 32 bytes once it is parsed, and the keeper is outside the Session's limits.
const MOST_VALUES: usize = 200_000;
const MOST_UNREAD_BYTES: usize = 2 * LONGEST_LINE;
const LONGEST_START: Duration = Duration::from_secs(60);
const LONGEST_INTERRUPT: Duration = Duration::from_secs(10);

pub struct Driver {
    protocol: Box<dyn Protocol>,
    stage: Stage,
    line: Vec<u8>,
    started: Instant,
}

impl Driver {
    pub fn new(brief: Brief) -> Self {
        let mut protocol: Box<dyn Protocol> = match brief.executor {
            Executor::ClaudeCode => Box::<Claude>::default(),
            Executor::CodexCli => Box::<Codex>::default(),
            Executor::Acp => Box::<Acp>::default(),
        };
        let mut stage = Stage::new(brief);
        protocol.open(&mut stage);
        Self { protocol, stage, line: Vec::new(), started: Instant::now() }
    }

    pub fn standing(&self) -> &Standing {
        &self.stage.standing
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.stage.effects
    }

    pub fn has_input(&self) -> bool {
        !self.stage.effects.for_executor.is_empty()
    }

    pub fn feed(&mut self, mut bytes: &[u8], pulse: Pulse) {
        self.stage.pulse = pulse;
        while !bytes.is_empty() && !self.stage.has_failed {
            let (part, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1));
            self.line.extend(part);
            if self.line.len() > LONGEST_LINE {
                self.stage
                    .fail(Reason::ExecutorLineTooLong, "the executor printed a line of more than 16 MiB");
            } else if part.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.hear(line.trim_ascii());
            }
            bytes = rest;
        }
        if self.stage.effects.for_executor.len() > MOST_UNREAD_BYTES {
            self.stage.fail(Reason::ExecutorSilent, "the executor does not read its input");
        }
    }

    fn hear(&mut self, line: &[u8]) {
        if line.is_empty() {
            return;
        }
        if line.len() > MOST_VALUES && count_values(line) > MOST_VALUES {
            return self
                .stage
                .fail(Reason::ExecutorLineTooLong, "the executor printed a message of too many parts");
        }
        let text = String::from_utf8_lossy(line);
        let Some(message) = serde_json::from_str(&text).ok().filter(Value::is_object) else {
            // Not in the reason, which goes into the Session's record: it may be a prompt.
            self.stage.notice(&format!("not a message: {text}"));
            return self.stage.fail(
                Reason::ExecutorGarbled,
                "the executor printed a line that is no message of its protocol",
            );
        };
        self.protocol.hear(&message, &mut self.stage);
        for (request, decision) in std::mem::take(&mut self.stage.decided) {
            self.stage.send(self.protocol.reply(&request, Some(&decision)));
        }
        self.stage.exchanged_at = Instant::now();
    }

    /// Returns whether a turn has begun.
    pub fn obey(&mut self, order: Order) -> bool {
        let (stage, protocol) = (&mut self.stage, &mut self.protocol);
        let Standing { is_ready, turn, last, asking, .. } = &stage.standing;
        let before = *turn;
        match order {
            Order::Begin(id, _)
                if !is_ready || turn.is_some() || last.as_ref().is_some_and(|it| it.turn_id == id) =>
            {
                return false;
            }
            Order::Begin(turn_id, prompt) => {
                stage.change().turn = Some(turn_id);
                stage.show(Item::TurnBegan { turn_id, message: cut(&prompt, LONGEST_TEXT) });
                stage.keep_conversation();
                protocol.begin(&prompt, stage);
            }
            Order::Interrupt(id) if *turn != Some(id) || stage.interrupted_at.is_some() => return false,
            Order::Interrupt(_) => {
                stage.interrupted_at = Some(Instant::now());
                protocol.interrupt(stage);
                while !stage.requests.is_empty() {
                    let request = stage.take_request(0);
                    stage.send(protocol.reply(&request, None));
                }
            }
            Order::Decide(id, decision) => {
                let Some(place) = asking.iter().position(|(known, _)| *known == id) else { return false };
                let request = stage.take_request(place);
                stage.send(protocol.reply(&request, Some(&decision)));
            }
        }
        stage.exchanged_at = Instant::now();
        before != stage.standing.turn
    }

    /// A command, a model or a person may take as long as they like.
    pub fn deadline(&self) -> Option<Instant> {
        let (stage, patience) = (&self.stage, self.stage.brief.patience);
        match stage.standing.turn {
            _ if stage.has_failed => None,
            _ if !stage.standing.is_ready => Some(self.started + patience.min(LONGEST_START)),
            Some(_) if let Some(at) = stage.interrupted_at => Some(at + LONGEST_INTERRUPT),
            Some(_) if !stage.has_open_calls() && stage.requests.is_empty() => {
                Some(stage.exchanged_at.max(stage.pulse.last_closed.unwrap_or(stage.exchanged_at)) + patience)
            }
            _ => None,
        }
    }

    pub fn tick(&mut self, pulse: Pulse) {
        let now = Instant::now();
        self.stage.pulse = Pulse {
            last_closed: if pulse.open_requests > 0 { Some(now) } else { pulse.last_closed },
            ..pulse
        };
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            let detail = match self.stage.interrupted_at {
                Some(_) => "the executor did not heed an interrupt",
                None if self.stage.standing.is_ready => "the executor has fallen silent",
                None => "the executor did not answer at its start",
            };
            self.stage.fail(Reason::ExecutorSilent, detail);
        }
    }

    /// After a pause, which was not the executor's doing.
    pub fn forgive(&mut self) {
        let now = Instant::now();
        (self.started, self.stage.exchanged_at) = (now, now);
        self.stage.interrupted_at = self.stage.interrupted_at.and(Some(now));
    }

    /// The Session is ending.
    pub fn close(&mut self, reason: Reason, detail: String) {
        self.stage.close(reason, detail);
    }
}

/// About how many values a line of JSON has, without building them.
fn count_values(line: &[u8]) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_start = |byte: &&u8| {
        is_quoted ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !is_quoted && matches!(byte, b',' | b'[' | b'{')
    };
    line.iter().filter(is_start).count()
}
