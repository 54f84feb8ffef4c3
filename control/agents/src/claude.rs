//! Claude Code's stream-json.

use maia_api::agent::Tokens;
use maia_api::approval::{Decision, Kind};
use maia_api::transcript::Item;
use maia_api::turn::Reason;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::stage::{LONGEST_TEXT, Outcome, Protocol, Stage, cut, describe_questions, elements, pair, text};

const OPENING: &str = "open";
const EDITORS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
const IGNORED: [&str; 6] = [
    "auth_status",
    "command_lifecycle",
    "keep_alive",
    "rate_limit_event",
    "tool_progress",
    "tool_use_summary",
];

/// Claude Code also takes turns of its own, as when a command in the background ends.
#[derive(Default)]
pub(crate) struct Claude {
    /// The name of the last message that was sent.
    message: String,
    progress: Progress,
}

#[derive(Default, PartialEq)]
enum Progress {
    /// It has not yet read the message.
    Sent,
    Queued,
    #[default]
    Started,
}

fn control(id: &str, subtype: &str) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": { "subtype": subtype } })
}

impl Protocol for Claude {
    fn open(&mut self, stage: &mut Stage) {
        stage.send(control(OPENING, "initialize"));
    }

    fn begin(&mut self, prompt: &str, stage: &mut Stage) {
        (self.message, self.progress) = (Uuid::new_v4().to_string(), Progress::Sent);
        let message = json!({ "role": "user", "content": prompt });
        stage.send(json!({ "type": "user", "uuid": self.message, "message": message }));
        // Its answer shows that the message has been read, by a version that tells nothing of its queue too.
        stage.send(control(&self.message, "mcp_status"));
    }

    fn interrupt(&mut self, stage: &mut Stage) {
        let mut order = control(&Uuid::new_v4().to_string(), "interrupt");
        order["request"]["cancel_queued"] = true.into();
        stage.send(order);
    }

    fn hear(&mut self, message: &Value, stage: &mut Stage) {
        let (response, is_own) = (&message["response"], message["parent_tool_use_id"].is_null());
        match text(&message["type"]) {
            "command_lifecycle" if message["command_uuid"] == *self.message => {
                self.follow(text(&message["state"]), stage)
            }
            "control_response"
                if response["request_id"] == *self.message && self.progress == Progress::Sent =>
            {
                self.progress = Progress::Started
            }
            "control_response" if response["request_id"] != OPENING => {}
            "control_response" if response["subtype"] == "success" => stage.become_ready(),
            "control_response" => stage.fail(Reason::ExecutorError, text(&response["error"])),
            "control_request" => ask(message, stage),
            "control_cancel_request" => stage.withdraw(&message["request_id"]),
            "system" if message["subtype"] == "init" => stage.name_conversation(text(&message["session_id"])),
            "system" if message["subtype"] == "api_retry" => stage.notice(&format!(
                "the model's request failed ({}), and is tried again",
                text(&message["error"])
            )),
            "stream_event" => {
                let delta = &message["event"]["delta"];
                match text(&delta["type"]) {
                    "text_delta" if is_own => stage.say(text(&delta["text"])),
                    "thinking_delta" if is_own => stage.think(text(&delta["thinking"])),
                    _ => {}
                }
            }
            "assistant" | "user" => {
                let is_speaking = is_own && message["type"] == "assistant";
                elements(&message["message"]["content"])
                    .for_each(|block| take_block(block, is_speaking, stage))
            }
            "result" => take_result(message, self.progress == Progress::Started, stage),
            kind if kind == "system" || IGNORED.contains(&kind) => {}
            _ => stage.note_unknown(),
        }
    }

    fn reply(&self, request: &Value, decision: Option<&Decision>) -> Value {
        let input = request["request"]["input"].as_object().cloned().unwrap_or_default();
        let allow = |input: Map<_, _>| json!({ "behavior": "allow", "updatedInput": input });
        let response = match decision {
            Some(Decision::Approve) => allow(input),
            Some(Decision::Answer(answers)) => {
                let pairs = pair(&request["request"]["input"]["questions"], answers);
                let answers = Value::from_iter(pairs.map(|(it, answer)| (text(&it["question"]), &**answer)));
                allow(input.into_iter().chain([("answers".into(), answers)]).collect())
            }
            Some(Decision::Deny(Some(why))) => json!({ "behavior": "deny", "message": why }),
            _ => json!({ "behavior": "deny", "message": "The user has denied this." }),
        };
        let response =
            json!({ "subtype": "success", "request_id": request["request_id"], "response": response });
        json!({ "type": "control_response", "response": response })
    }
}

impl Claude {
    fn follow(&mut self, state: &str, stage: &mut Stage) {
        let has_started = std::mem::replace(&mut self.progress, Progress::Started) == Progress::Started;
        match state {
            "queued" => self.progress = Progress::Queued,
            _ if has_started => {}
            "started" if stage.interrupted_at.is_some() => self.interrupt(stage),
            "started" => stage.forget_reply(),
            "completed" => stage.end_turn(Outcome::Completed),
            _ => stage.end_turn(Outcome::Failed(None, format!("the message was {state} before it ran"))),
        }
    }
}

fn ask(message: &Value, stage: &mut Stage) {
    let request = &message["request"];
    if request["subtype"] != "can_use_tool" {
        stage.note_unknown();
        let response =
            json!({ "subtype": "error", "request_id": message["request_id"], "error": "not supported" });
        return stage.send(json!({ "type": "control_response", "response": response }));
    }
    let (name, input) = (text(&request["tool_name"]), &request["input"]);
    let (kind, text) = match name {
        "Bash" if input["command"].is_string() => {
            let others = input.as_object().into_iter().flatten();
            let others = others.filter(|(key, _)| !matches!(key.as_str(), "command" | "description"));
            let others = String::from_iter(others.map(|(key, value)| format!("\nwith {key}: {value}")));
            (Kind::Command, text(&input["command"]).to_owned() + &others)
        }
        "AskUserQuestion" => (Kind::Question, describe_questions(&input["questions"])),
        _ => {
            (if EDITORS.contains(&name) { Kind::FileChange } else { Kind::Tool }, format!("{name} {input:#}"))
        }
    };
    stage.ask(message, &message["request_id"], kind, text);
}

fn take_block(block: &Value, is_speaking: bool, stage: &mut Stage) {
    match text(&block["type"]) {
        "text" if is_speaking => stage.end_message(text(&block["text"])),
        "tool_use" => {
            let (name, input) = (text(&block["name"]), &block["input"]);
            let path =
                input.get("file_path").or(input.get("notebook_path")).filter(|_| EDITORS.contains(&name));
            let item = match path {
                Some(path) => Item::FileChange { path: cut(text(path), LONGEST_TEXT) },
                None if name == "Bash" => {
                    Item::Command { command: cut(text(&input["command"]), LONGEST_TEXT) }
                }
                None => {
                    Item::Tool { name: cut(name, LONGEST_TEXT), input: cut(&input.to_string(), LONGEST_TEXT) }
                }
            };
            stage.open_call(text(&block["id"]), [item]);
        }
        "tool_result" => {
            let parts = elements(&block["content"]).map(|part| text(&part["text"]));
            let output = String::from_iter(parts.chain([text(&block["content"])]));
            stage.close_call(text(&block["tool_use_id"]), &output, block["is_error"] == true, None);
        }
        _ => {}
    }
}

fn take_result(result: &Value, is_ours: bool, stage: &mut Stage) {
    let count = |name: &str| result["usage"][name].as_u64();
    let (cached_input, stored) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    let tokens = count("input_tokens").zip(count("output_tokens")).map(|(fresh, output)| Tokens {
        input: cached_input.into_iter().chain(stored).fold(fresh, u64::saturating_add),
        cached_input,
        output,
    });
    // It gives zeros where it has had no count.
    stage.count(tokens.filter(|it| it.input > 0));
    let detail =
        Vec::from_iter(result.get("result").into_iter().chain(elements(&result["errors"])).map(text))
            .join("\n");
    if !stage.standing.is_ready {
        return stage.fail(Reason::ExecutorError, &detail);
    }
    if !is_ours {
        return;
    }
    stage.end_turn(match text(&result["terminal_reason"]) {
        "aborted_streaming" | "aborted_tools" => Outcome::Interrupted,
        _ if result["is_error"] == true => {
            Outcome::Failed(result["api_error_status"].as_u64().and_then(Reason::of_status), detail)
        }
        _ => Outcome::Completed,
    });
}
