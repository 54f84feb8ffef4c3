//! JSON-RPC, which Codex and ACP both speak.

use serde_json::{Value, json};

use crate::stage::{Stage, text};

/// The requests that are waiting for their answers, each with what it was for.
pub(crate) struct Requests<T> {
    sent: u64,
    open: Vec<(u64, T)>,
}

pub(crate) enum Message<'a, T> {
    Answer(T, Result<&'a Value, String>),
    Request(&'a str, &'a Value),
    Notification(&'a str, &'a Value),
    Other,
}

impl<T> Default for Requests<T> {
    fn default() -> Self {
        Self { sent: 0, open: Vec::new() }
    }
}

impl<T> Requests<T> {
    pub(crate) fn send(&mut self, stage: &mut Stage, purpose: T, method: &str, params: Value) {
        self.sent += 1;
        self.open.push((self.sent, purpose));
        stage.send(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }));
    }

    pub(crate) fn sort<'a>(&mut self, message: &'a Value) -> Message<'a, T> {
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(_)) => Message::Request(method, &message["params"]),
            (Some(method), None) => Message::Notification(method, &message["params"]),
            (None, _) => {
                let Some(place) = self.open.iter().position(|(id, _)| message["id"] == *id) else {
                    return Message::Other;
                };
                let error = message.get("error").filter(|it| !it.is_null());
                Message::Answer(
                    self.open.remove(place).1,
                    error.map(describe).map_or(Ok(&message["result"]), Err),
                )
            }
        }
    }
}

fn describe(error: &Value) -> String {
    let parts =
        [&error["message"], &error["data"], &error["data"]["message"], &error["data"]["details"]].map(text);
    Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ")
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub(crate) fn answer(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

/// So that the executor does not wait for ever.
pub(crate) fn refuse(request: &Value, stage: &mut Stage) {
    stage.note_unknown();
    stage.send(json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": -32601, "message": "Method not found" } }));
}
