//! Codex's app-server.

use std::time::Instant;

use maia_api::agent::Tokens;
use maia_api::approval::{Decision, Kind};
use maia_api::transcript::Item;
use maia_api::turn::Reason;
use maia_plan::agent::Permission;
use serde_json::{Value, json};

use crate::rpc::{Message, Requests, answer, notification, refuse};
use crate::stage::{LONGEST_TEXT, Outcome, Protocol, Stage, cut, describe_questions, elements, pair, text};

/// Families of notifications that are known, of which Maia needs only some.
const IGNORED: [&str; 9] = [
    "account/",
    "configWarning",
    "deprecationNotice",
    "item/",
    "mcpServer/",
    "model/",
    "remoteControl/",
    "thread/",
    "turn/",
];

#[derive(Default)]
pub(crate) struct Codex {
    requests: Requests<Purpose>,
    /// Codex's name for the running turn, once it has started.
    turn: Option<Value>,
    /// The last change of files. A request to approve it has only its ID.
    change: Value,
    /// As last told. It is told again, unchanged, when a request fails.
    total_tokens: Value,
    /// Codex tells of a command only once it has run for a moment. One that is untold began after this.
    settled_at: Option<Instant>,
}

enum Purpose {
    Opening,
    Thread,
    Turn,
    Other,
}

impl Protocol for Codex {
    fn open(&mut self, stage: &mut Stage) {
        let client = json!({ "name": "maia", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
        self.requests.send(stage, Purpose::Opening, "initialize", params);
    }

    fn begin(&mut self, prompt: &str, stage: &mut Stage) {
        let params = json!({
            "threadId": stage.conversation(),
            "input": [{ "type": "text", "text": prompt }],
            "sandboxPolicy": { "type": "externalSandbox", "networkAccess": "enabled" },
        });
        (self.turn, self.settled_at) = (None, None);
        self.requests.send(stage, Purpose::Turn, "turn/start", params);
    }

    fn interrupt(&mut self, stage: &mut Stage) {
        if let Some(turn) = &self.turn {
            let params = json!({ "threadId": stage.conversation(), "turnId": turn });
            self.requests.send(stage, Purpose::Other, "turn/interrupt", params);
        }
    }

    fn hear(&mut self, message: &Value, stage: &mut Stage) {
        match self.requests.sort(message) {
            Message::Answer(Purpose::Opening, Ok(_)) => {
                stage.send(notification("initialized", json!({})));
                self.start_thread(stage)
            }
            // It was stopped before Codex had written anything of its first turn.
            Message::Answer(Purpose::Thread, Err(error))
                if stage.brief.conversation.is_some()
                    && error.contains("rollout")
                    && error.contains("is empty") =>
            {
                stage.notice("the conversation was empty, so a new one begins");
                stage.brief.conversation = None;
                self.start_thread(stage)
            }
            Message::Answer(Purpose::Thread, Ok(result)) => {
                stage.name_conversation(text(&result["thread"]["id"]));
                stage.become_ready();
            }
            Message::Answer(Purpose::Opening | Purpose::Thread, Err(error)) => {
                stage.fail(Reason::ExecutorError, &error)
            }
            Message::Answer(Purpose::Turn, Err(error)) => stage.end_turn(Outcome::Failed(None, error)),
            Message::Answer(..) => {}
            Message::Request(method, params) => match self.subject(method, params) {
                Some((kind, text)) => stage.ask(message, &message["id"], kind, text),
                None => refuse(message, stage),
            },
            Message::Notification(method, params) => self.take_note(method, params, stage),
            Message::Other => stage.note_unknown(),
        }
    }

    fn reply(&self, request: &Value, decision: Option<&Decision>) -> Value {
        let verdict = match decision {
            Some(Decision::Approve) => "accept",
            Some(_) => "decline",
            None => "cancel",
        };
        let answers = if let Some(Decision::Answer(answers)) = decision { &answers[..] } else { &[] };
        let answers = pair(&request["params"]["questions"], answers)
            .map(|(it, own)| (text(&it["id"]), json!({ "answers": [own] })));
        answer(
            request,
            match text(&request["method"]) {
                "item/tool/requestUserInput" => json!({ "answers": Value::from_iter(answers) }),
                "mcpServer/elicitation/request" => json!({ "action": verdict, "content": {} }),
                _ => json!({ "decision": verdict }),
            },
        )
    }
}

impl Codex {
    fn start_thread(&mut self, stage: &mut Stage) {
        let brief = &stage.brief;
        // A thread that starts with more has Codex trust the workspace, and run its MCP servers and hooks. One that is
        // marked untrusted loses its AGENTS.md. Each turn then gets all that the sandbox gives.
        let mut params = json!({
            "cwd": brief.folder,
            "model": brief.model,
            "sandbox": "read-only",
            "approvalPolicy": if brief.permission == Permission::Ask { "untrusted" } else { "never" },
        });
        let mut method = "thread/start";
        if let Some(id) = &brief.conversation {
            (method, params["threadId"], params["excludeTurns"]) = ("thread/resume", json!(id), json!(true));
        }
        self.requests.send(stage, Purpose::Thread, method, params);
    }

    fn subject(&self, method: &str, params: &Value) -> Option<(Kind, String)> {
        Some(match method {
            "item/commandExecution/requestApproval" if params["command"].is_string() => {
                (Kind::Command, format!("{}\nin {}", text(&params["command"]), text(&params["cwd"])))
            }
            "item/fileChange/requestApproval" if self.change["id"] == params["itemId"] => {
                let describe =
                    |it: &Value| format!("{} {}\n{}", it["kind"], text(&it["path"]), text(&it["diff"]));
                (Kind::FileChange, Vec::from_iter(elements(&self.change["changes"]).map(describe)).join("\n"))
            }
            "item/tool/requestUserInput" => (Kind::Question, describe_questions(&params["questions"])),
            "item/commandExecution/requestApproval" | "mcpServer/elicitation/request" => {
                (Kind::Tool, format!("{params:#}"))
            }
            _ => return None,
        })
    }

    fn take_note(&mut self, method: &str, params: &Value, stage: &mut Stage) {
        let (item, turn) = (&params["item"], &params["turn"]);
        // Its helpers have threads of their own.
        let is_own = params["threadId"] == stage.conversation();
        if stage.interrupted_at.is_none() && (method == "item/completed" || method.starts_with("mcpServer/"))
        {
            self.settled_at = Some(Instant::now());
        }
        match method {
            "turn/started" if is_own => {
                self.turn = Some(turn["id"].clone());
                if stage.interrupted_at.is_some() {
                    self.interrupt(stage);
                }
            }
            "turn/completed" if is_own && self.turn.as_ref().is_none_or(|id| *id == turn["id"]) => {
                self.end_turn(turn, stage)
            }
            "item/agentMessage/delta" if is_own => stage.say(text(&params["delta"])),
            "item/reasoning/summaryTextDelta" if is_own => stage.think(text(&params["delta"])),
            "item/commandExecution/outputDelta" => {
                stage.output(text(&params["itemId"]), text(&params["delta"]))
            }
            "item/started" => self.start_item(item, stage),
            "item/completed" if item["type"] == "agentMessage" && is_own => {
                stage.end_message(text(&item["text"]))
            }
            "item/completed" if stage.is_open(text(&item["id"])) => {
                let parts = elements(&item["result"]["content"]).map(|it| text(&it["text"]));
                let output = String::from_iter(
                    parts.chain([text(&item["aggregatedOutput"]), text(&item["error"]["message"])]),
                );
                let has_failed = matches!(text(&item["status"]), "failed" | "declined");
                stage.close_call(text(&item["id"]), &output, has_failed, item["exitCode"].as_i64());
            }
            "serverRequest/resolved" => stage.withdraw(&params["requestId"]),
            "thread/tokenUsage/updated" if is_own => self.count(&params["tokenUsage"], stage),
            "error" if params["willRetry"] == true => stage.notice(text(&params["error"]["message"])),
            "warning" => stage.notice(text(&params["message"])),
            _ if method == "error" || IGNORED.iter().any(|family| method.starts_with(family)) => {}
            _ => stage.note_unknown(),
        }
    }

    fn start_item(&mut self, item: &Value, stage: &mut Stage) {
        let short = |value| cut(text(value), LONGEST_TEXT);
        let tool =
            |name, input: &Value| vec![Item::Tool { name, input: cut(&input.to_string(), LONGEST_TEXT) }];
        let items = match text(&item["type"]) {
            "commandExecution" => vec![Item::Command { command: short(&item["command"]) }],
            "fileChange" => {
                self.change = item.clone();
                elements(&item["changes"]).map(|it| Item::FileChange { path: short(&it["path"]) }).collect()
            }
            "mcpToolCall" | "dynamicToolCall" | "collabAgentToolCall" => {
                tool(short(&item["tool"]), &item["arguments"])
            }
            "webSearch" => tool("web search".into(), &item["query"]),
            _ => return,
        };
        stage.open_call(text(&item["id"]), items);
    }

    fn count(&mut self, usage: &Value, stage: &mut Stage) {
        let is_new = std::mem::replace(&mut self.total_tokens, usage["total"].clone()) != usage["total"];
        let count = |name: &str| usage["last"][name].as_u64();
        let tokens =
            count("inputTokens").zip(count("outputTokens")).filter(|_| is_new && self.turn.is_some());
        stage.count(tokens.map(|(input, output)| Tokens {
            input,
            cached_input: count("cachedInputTokens"),
            output,
        }));
    }

    fn end_turn(&mut self, turn: &Value, stage: &mut Stage) {
        if stage.interrupted_at.is_some() {
            // An interrupt leaves the command running, and Codex ends only its process group.
            stage.effects.kill_since = stage.earliest_command().into_iter().chain(self.settled_at).min();
            let params = json!({ "threadId": stage.conversation() });
            self.requests.send(stage, Purpose::Other, "thread/backgroundTerminals/clean", params);
        }
        self.turn = None;
        stage.end_turn(match text(&turn["status"]) {
            "completed" => Outcome::Completed,
            "interrupted" => Outcome::Interrupted,
            _ => Outcome::Failed(reason_for(&turn["error"]), text(&turn["error"]["message"]).into()),
        });
    }
}

fn reason_for(error: &Value) -> Option<Reason> {
    let (kind, message) = (&error["codexErrorInfo"], text(&error["message"]));
    let status = kind.as_object().and_then(|it| it.values().next()?["httpStatusCode"].as_u64());
    status.and_then(Reason::of_status).or(match text(kind) {
        "unauthorized" => Some(Reason::ModelUnauthorized),
        "usageLimitExceeded" | "rateLimitExceeded" => Some(Reason::ModelRateLimited),
        "serverOverloaded" | "internalServerError" => Some(Reason::ModelServerError),
        _ if message.contains("idle timeout") => Some(Reason::ModelStreamStalled),
        _ if message.contains("error sending request") => Some(Reason::ModelUnreachable),
        _ => message.starts_with("stream disconnected").then_some(Reason::ModelStreamBroken),
    })
}
