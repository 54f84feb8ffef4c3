//! What every protocol does its work on: the turn, its open calls, and what waits for a person.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use maia_api::agent::Tokens;
use maia_api::approval::{Decision, Kind, Subject};
use maia_api::transcript::Item;
use maia_api::turn::{Ending, Reason, State};
use maia_api::{ApprovalId, Time};
use maia_plan::agent::Permission;
use serde_json::Value;

use crate::{Brief, Pulse, Standing};

pub(crate) const LONGEST_TEXT: usize = 256 << 10;
/// Holds the longest text, with its escapes and all that goes with it.
const LONGEST_REQUEST: usize = 4 * LONGEST_TEXT;
const LONGEST_DETAIL: usize = 2000;
const LONGEST_NAME: usize = 256;
const MOST_ASKING: usize = 16;
const MOST_OPEN_CALLS: usize = 64;

pub(crate) trait Protocol {
    fn open(&mut self, stage: &mut Stage);
    fn hear(&mut self, message: &Value, stage: &mut Stage);
    fn begin(&mut self, prompt: &str, stage: &mut Stage);
    fn interrupt(&mut self, stage: &mut Stage);
    /// To the message `request`. With no decision, its turn is being interrupted.
    fn reply(&self, request: &Value, decision: Option<&Decision>) -> Value;
}

/// For the keeper to carry out.
#[derive(Default)]
pub struct Effects {
    pub for_executor: VecDeque<u8>,
    pub items: Vec<Item>,
    /// An interrupted command may still run: all that the executor has started since then is to be killed.
    pub kill_since: Option<Instant>,
    /// The executor is of no more use, and is to be ended.
    pub failure: Option<(Reason, String)>,
}

pub(crate) struct Stage {
    pub(crate) brief: Brief,
    pub(crate) standing: Standing,
    pub(crate) effects: Effects,
    pub(crate) pulse: Pulse,
    /// When anything last passed between the two, before the message in hand.
    pub(crate) exchanged_at: Instant,
    pub(crate) interrupted_at: Option<Instant>,
    pub(crate) has_failed: bool,
    /// The messages that wait for a person, in the order of [`Standing::asking`].
    pub(crate) requests: Vec<Request>,
    /// Those that need none.
    pub(crate) decided: Vec<(Value, Decision)>,
    calls: HashMap<String, Call>,
    conversation: Option<String>,
    tokens: Option<Tokens>,
    reply: String,
    is_reply_open: bool,
}

/// As JSON text, since a parsed value can be a hundred times as large.
pub(crate) struct Request {
    id: String,
    whole: String,
}

struct Call {
    /// For a command, the earliest that it can have started.
    since: Option<Instant>,
    has_output: bool,
}

pub(crate) enum Outcome {
    Completed,
    Interrupted,
    Failed(Option<Reason>, String),
}

pub(crate) fn cut(text: &str, most: usize) -> String {
    if text.len() > most { format!("{}…", &text[..text.floor_char_boundary(most)]) } else { text.into() }
}

/// Empty for anything but a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Each with its options, which have labels.
pub(crate) fn describe_questions(questions: &Value) -> String {
    let describe = |question: &Value| {
        let options = elements(&question["options"])
            .map(|it| format!("\n- {}: {}", text(&it["label"]), text(&it["description"])));
        text(&question["question"]).to_owned() + &String::from_iter(options)
    };
    Vec::from_iter(elements(questions).map(describe)).join("\n")
}

/// Each question with its answer.
pub(crate) fn pair<'a>(
    questions: &'a Value,
    answers: &'a [String],
) -> impl Iterator<Item = (&'a Value, &'a String)> {
    elements(questions).zip(answers.iter().chain(answers.last().into_iter().cycle()))
}

impl Stage {
    pub(crate) fn new(brief: Brief) -> Self {
        let (standing, effects, pulse, interrupted_at, has_failed, requests, decided) = Default::default();
        let (calls, conversation, tokens, reply, is_reply_open) = Default::default();
        let exchanged_at = Instant::now();
        Self {
            brief,
            standing,
            effects,
            pulse,
            exchanged_at,
            interrupted_at,
            has_failed,
            requests,
            decided,
            calls,
            conversation,
            tokens,
            reply,
            is_reply_open,
        }
    }

    pub(crate) fn change(&mut self) -> &mut Standing {
        self.standing.version += 1;
        &mut self.standing
    }

    pub(crate) fn send(&mut self, message: Value) {
        self.effects.for_executor.extend(message.to_string().bytes().chain([b'\n']));
    }

    pub(crate) fn show(&mut self, item: Item) {
        self.effects.items.push(item);
    }

    pub(crate) fn notice(&mut self, text: &str) {
        self.show(Item::Notice { text: cut(text, LONGEST_DETAIL) });
    }

    pub(crate) fn become_ready(&mut self) {
        self.change().is_ready = true;
    }

    pub(crate) fn note_unknown(&mut self) {
        let count = &mut self.standing.unknown_messages;
        *count += 1;
        // The rest are told with the next change, or a flood of them would keep the Node writing.
        if count.is_power_of_two() {
            self.change();
        }
    }

    pub(crate) fn conversation(&self) -> &str {
        self.conversation.as_deref().unwrap_or_default()
    }

    pub(crate) fn name_conversation(&mut self, id: &str) {
        if (1..=LONGEST_NAME).contains(&id.len()) && !id.contains(char::is_control) {
            self.conversation = Some(id.into());
            self.keep_conversation();
        }
    }

    /// Only once it has a turn: the vendors cannot resume an empty one.
    pub(crate) fn keep_conversation(&mut self) {
        let is_news = self.standing.turn.is_some() && self.standing.conversation != self.conversation;
        if let Some(id) = self.conversation.clone().filter(|_| is_news) {
            self.change().conversation = Some(id.clone());
            self.show(Item::Conversation { id });
        }
    }

    pub(crate) fn say(&mut self, piece: &str) {
        if !std::mem::replace(&mut self.is_reply_open, true) {
            self.reply.clear();
        }
        if self.reply.len() <= LONGEST_TEXT {
            self.reply.push_str(&cut(piece, LONGEST_TEXT));
        }
        self.show(Item::Text { text: cut(piece, LONGEST_TEXT) });
    }

    /// `whole` is shown if none of it has come in pieces.
    pub(crate) fn end_message(&mut self, whole: &str) {
        if !self.is_reply_open && !whole.is_empty() {
            self.say(whole);
        }
        if std::mem::take(&mut self.is_reply_open) && !self.reply.ends_with('\n') {
            self.show(Item::Text { text: "\n".into() });
        }
    }

    /// What has been said so far answered something else.
    pub(crate) fn forget_reply(&mut self) {
        self.end_message("");
        self.reply.clear();
    }

    pub(crate) fn think(&mut self, piece: &str) {
        self.show(Item::Thought { text: cut(piece, LONGEST_TEXT) });
    }

    pub(crate) fn open_call(&mut self, id: &str, items: impl IntoIterator<Item = Item>) {
        self.end_message("");
        let mut since = None;
        for item in items {
            since = since.or(matches!(item, Item::Command { .. }).then_some(self.exchanged_at));
            self.show(item);
        }
        if self.calls.len() < MOST_OPEN_CALLS {
            self.calls.insert(cut(id, LONGEST_NAME), Call { since, has_output: false });
        }
    }

    pub(crate) fn is_open(&self, id: &str) -> bool {
        self.calls.contains_key(id)
    }

    pub(crate) fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(crate) fn output(&mut self, id: &str, piece: &str) {
        self.calls.get_mut(id).into_iter().for_each(|call| call.has_output = true);
        self.show(Item::Output { text: cut(piece, LONGEST_TEXT) });
    }

    /// `whole` is shown if none of it has come in pieces.
    pub(crate) fn close_call(&mut self, id: &str, whole: &str, has_failed: bool, exit_code: Option<i64>) {
        if !self.calls.remove(id).is_some_and(|call| call.has_output) && !whole.is_empty() {
            self.output(id, whole);
        }
        self.show(Item::CallEnded { has_failed, exit_code });
    }

    /// For a protocol whose interrupt may leave a command running.
    pub(crate) fn earliest_command(&self) -> Option<Instant> {
        self.calls.values().filter_map(|call| call.since).min()
    }

    pub(crate) fn ask(&mut self, request: &Value, id: &Value, kind: Kind, text: String) {
        let whole = request.to_string();
        let deny = |why: &str| Some(Decision::Deny(Some(why.into())));
        let decision = match (self.brief.permission, kind) {
            _ if self.interrupted_at.is_some() => deny("The turn has been interrupted."),
            (Permission::Allow, Kind::Question) => deny("No one is there to answer. Use your own judgement."),
            (Permission::Allow, _) => Some(Decision::Approve),
            _ if text.len() > LONGEST_TEXT || whole.len() > LONGEST_REQUEST => {
                deny("This is too long for a person to review. Do it in parts.")
            }
            _ if self.requests.len() == MOST_ASKING => deny("Too many calls are waiting for approval."),
            _ => None,
        };
        if let Some(decision) = decision {
            return self.decided.push((request.clone(), decision));
        }
        let approval_id = ApprovalId::random();
        self.end_message("");
        self.show(Item::Approval { approval_id, kind, text: text.clone() });
        self.change().asking.push((approval_id, Subject { kind, text }));
        self.requests.push(Request { id: id.to_string(), whole });
    }

    pub(crate) fn withdraw(&mut self, id: &Value) {
        let id = id.to_string();
        if let Some(place) = self.requests.iter().position(|it| it.id == id) {
            self.take_request(place);
        }
    }

    pub(crate) fn take_request(&mut self, place: usize) -> Value {
        self.change().asking.remove(place);
        self.requests.remove(place).whole.parse().unwrap_or_default()
    }

    pub(crate) fn count(&mut self, tokens: Option<Tokens>) {
        self.tokens = tokens.map(|it| it.added_to(self.tokens)).or(self.tokens);
    }

    pub(crate) fn end_turn(&mut self, outcome: Outcome) {
        let Some(turn_id) = self.standing.turn else { return };
        self.end_message("");
        let Pulse { fault, has_answered, .. } = self.pulse;
        let (state, reason, detail) = match outcome {
            Outcome::Failed(..) | Outcome::Interrupted if self.interrupted_at.is_some() => {
                (State::Interrupted, None, None)
            }
            Outcome::Interrupted => (State::Interrupted, None, None),
            Outcome::Failed(reason, detail) if self.has_failed => (State::Failed, reason, Some(detail)),
            Outcome::Failed(reason, detail) => {
                (State::Failed, fault.or(reason).or(Some(Reason::ExecutorError)), Some(detail))
            }
            // Some agents give a model's error as if it were their reply.
            Outcome::Completed if fault.is_some() && !has_answered => {
                (State::Failed, fault, Some(self.reply.clone()))
            }
            Outcome::Completed => (State::Completed, None, None),
        };
        let (detail, reply) =
            (detail.map(|it| cut(&it, LONGEST_DETAIL)), cut(&std::mem::take(&mut self.reply), LONGEST_TEXT));
        let ending =
            Ending { turn_id, state, reason, detail, tokens: self.tokens.take(), reply, at: Time::now() };
        (self.calls, self.requests, self.interrupted_at) = Default::default();
        self.show(Item::TurnEnded(ending.clone()));
        let standing = self.change();
        (standing.turn, standing.last, standing.asking) = (None, Some(ending), Vec::new());
    }

    /// Nothing more is heard or sent.
    pub(crate) fn close(&mut self, reason: Reason, detail: String) {
        self.has_failed = true;
        self.end_turn(Outcome::Failed(Some(reason), detail));
        self.change().is_ready = false;
    }

    pub(crate) fn fail(&mut self, reason: Reason, detail: &str) {
        if !self.has_failed {
            self.effects.failure = Some((reason, cut(detail, LONGEST_DETAIL)));
            self.close(reason, detail.into());
        }
    }
}
