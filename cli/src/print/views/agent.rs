use maia_api::agent::{Agent, Tokens};
use maia_api::approval::{self, Approval};
use maia_api::transcript::Item;
use maia_api::turn::{Ending, Pending, Reason, Shown, State, Turn};
use maia_api::{List, TurnId, word};

use super::session::cut;
use super::{actor, age, fields, line, listing, or_blank, short};
use crate::print::plain;

/// It keeps its lines and its tabs.
fn prose(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.trim_end_matches('\r').split('\t').map(plain)).join("\t");
    Vec::from_iter(text.split('\n').map(line)).join("\n")
}

/// No line of it can pass for one of Maia's.
fn quoted(text: &str) -> String {
    text.split_terminator('\n').map(|line| format!("  {}\n", plain(line))).collect()
}

pub(super) fn tokens(tokens: Option<Tokens>) -> String {
    or_blank(tokens.map(|Tokens { input, cached_input, output }| {
        format!("{input} in{}, {output} out", or_blank(cached_input.map(|it| format!(" ({it} cached)"))))
    }))
}

fn outcome(id: TurnId, state: State, reason: Option<Reason>, detail: &Option<String>) -> String {
    let why = or_blank(reason.map(|it| format!(" ({})", word(it))))
        + &or_blank(detail.as_ref().map(|it| format!(": {it}")));
    let state = if state == State::Unknown { "has an unknown fate".into() } else { word(state) };
    line(&id.to_string(), &(state + &why))
}

pub(super) fn rows(agent: &Agent) -> [(&'static str, String); 8] {
    let digest = or_blank(agent.executable_digest.as_ref().map(|it| format!(", sha256 {it}")));
    [
        ("Executor", word(agent.executor)),
        ("Executable", format!("{}{digest}", agent.executable.display())),
        ("Model", or_blank(agent.model.as_ref())),
        ("Permission", word(agent.permission)),
        ("Conversation", or_blank(agent.conversation.as_ref())),
        ("Latest turn", or_blank(agent.latest_turn_id)),
        ("Tokens", tokens(agent.tokens)),
        ("Unknown messages", or_blank(Some(agent.unknown_messages).filter(|count| *count > 0))),
    ]
}

pub(crate) fn brief(turn: &Turn) -> String {
    outcome(turn.id, turn.state, turn.reason, &turn.detail)
}

pub(crate) fn reply(shown: &Shown) -> String {
    or_blank(shown.reply.as_deref().map(str::trim_end).filter(|it| !it.is_empty()).map(|it| prose(it) + "\n"))
}

pub(crate) fn shown(Shown { turn, message, reply, approvals }: &Shown) -> String {
    let rows = [
        ("Turn", turn.id.to_string()),
        ("Session", turn.session_id.to_string()),
        ("State", word(turn.state)),
        ("Reason", or_blank(turn.reason.map(word))),
        ("Detail", or_blank(turn.detail.as_ref())),
        ("Sent", format!("{} by {}", turn.created_at, actor(&turn.created_by))),
        ("Started", or_blank(turn.started_at)),
        ("Ended", or_blank(turn.ended_at)),
        ("Tokens", tokens(turn.tokens)),
        ("Revision", turn.revision.to_string()),
    ];
    let part = |name, text: &Option<String>| {
        or_blank(text.as_ref().filter(|it| !it.is_empty()).map(|it| format!("\n{name}\n{}", quoted(it))))
    };
    fields(rows.into_iter().chain(approvals.iter().map(|it| ("Waits for", it.to_string()))))
        + &part("Message", message)
        + &part("Reply", reply)
}

pub(crate) fn queue(pending: &Pending) -> String {
    let rows = pending
        .items
        .iter()
        .map(|it| [short(it.turn.id), word(it.turn.state), age(it.turn.created_at), cut(&it.beginning)]);
    listing(["TURN", "STATE", "AGE", "MESSAGE"], rows, &None)
}

pub(crate) fn approvals(list: &List<Approval>) -> String {
    let rows = list.items.iter().map(|it| {
        [
            short(it.id),
            word(it.state),
            age(it.created_at),
            short(it.session_id),
            word(it.subject.kind),
            cut(&it.subject.text),
        ]
    });
    listing(["ID", "STATE", "AGE", "SESSION", "KIND", "ASKS"], rows, &list.next_cursor)
}

pub(crate) fn approval(approval: &Approval) -> String {
    let decided = approval
        .decided_at
        .zip(approval.decided_by.as_ref())
        .map(|(at, by)| format!("{at} by {}", actor(by)));
    let head = fields([
        ("Approval", approval.id.to_string()),
        ("Session", approval.session_id.to_string()),
        ("Kind", word(approval.subject.kind)),
        ("State", word(approval.state)),
        ("Decided", or_blank(decided)),
        ("Digest", approval.digest.clone()),
    ]);
    format!("{head}\n{}", quoted(&approval.subject.text))
}

pub(crate) fn decided(approval: &Approval) -> String {
    line(&approval.id.to_string(), &format!("is {}", word(approval.state)))
}

/// Writes a transcript as it streams. All that is the executor's is indented, or follows a mark.
#[derive(Default)]
pub(crate) struct Scribe {
    /// The margin of a line that is not finished.
    open: Option<&'static str>,
}

impl Scribe {
    pub(crate) fn write(&mut self, items: &[Item]) -> String {
        items.iter().map(|item| self.item(item)).collect()
    }

    pub(crate) fn finish(&mut self) -> String {
        or_blank(self.open.take().map(|_| "\n"))
    }

    fn stream(&mut self, margin: &'static str, text: &str) -> String {
        let mut out =
            if self.open == Some(margin) || text.is_empty() { String::new() } else { self.finish() };
        for part in text.split_inclusive('\n') {
            out += if self.open.is_none() { margin } else { "" };
            out += &prose(part);
            self.open = (!part.ends_with('\n')).then_some(margin);
        }
        out
    }

    fn whole(&mut self, margin: &'static str, text: &str) -> String {
        self.finish() + &self.stream(margin, text) + &self.finish()
    }

    fn item(&mut self, item: &Item) -> String {
        match item {
            Item::TurnBegan { turn_id, message } => {
                format!("{}## {turn_id}\n{}", self.finish(), self.whole("> ", message))
            }
            Item::Conversation { .. } | Item::CallEnded { has_failed: false, exit_code: None | Some(0) } => {
                String::new()
            }
            Item::Text { text } => self.stream("  ", text),
            Item::Thought { text } => self.stream("~ ", text),
            Item::Output { text } => self.stream("| ", text),
            Item::Command { command } => self.whole("$ ", command),
            Item::FileChange { path } => self.whole("edit ", path),
            Item::Tool { name, input } => self.whole("tool ", &format!("{name} {}", cut(input))),
            Item::CallEnded { exit_code, .. } => {
                self.finish() + &exit_code.map_or("[failed]\n".into(), |it| format!("[exit {it}]\n"))
            }
            Item::Notice { text } => self.whole("! ", text),
            Item::Approval { approval_id, kind, text } => {
                let verb = if *kind == approval::Kind::Question { "answer --text TEXT" } else { "approve" };
                format!(
                    "{}Waiting for: maia session approval {verb} {}\n",
                    self.whole("? ", text),
                    short(approval_id)
                )
            }
            Item::TurnEnded(Ending { turn_id, state, reason, detail, tokens: count, .. }) => {
                let count = or_blank(count.map(|_| format!("tokens: {}\n", tokens(*count))));
                format!("{}## {}{count}", self.finish(), outcome(*turn_id, *state, *reason, detail))
            }
        }
    }
}
