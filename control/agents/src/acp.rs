//! The Agent Client Protocol, version 1. Maia offers the agent no files and no terminals: it runs its own tools.

use maia_api::agent::Tokens;
use maia_api::approval::{Decision, Kind};
use maia_api::transcript::Item;
use maia_api::turn::Reason;
use maia_plan::agent::Permission;
use serde_json::{Value, json};

use crate::launch::TOOL_ARGUMENTS;
use crate::rpc::{Message, Requests, answer, notification, refuse};
use crate::stage::{LONGEST_TEXT, Outcome, Protocol, Stage, cut, elements, text};

#[rustfmt::skip]
const IGNORED: [&str; 7] = [
    "available_commands_update", "config_option_update", "current_mode_update", "plan", "session_info_update",
    "usage_update", "user_message_chunk",
];

#[derive(Default)]
pub(crate) struct Acp {
    requests: Requests<Purpose>,
    /// Requests that set up the conversation, and are not yet answered.
    settings: usize,
    /// The last tool call. A request to approve it need have only its ID.
    call: Value,
    /// When the commands that ran at an interrupt can have begun.
    doomed_since: Option<std::time::Instant>,
}

enum Purpose {
    Opening,
    Conversation,
    Setting,
    Turn,
}

impl Protocol for Acp {
    fn open(&mut self, stage: &mut Stage) {
        let client = json!({ "name": "maia", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client });
        self.requests.send(stage, Purpose::Opening, "initialize", params);
    }

    fn begin(&mut self, prompt: &str, stage: &mut Stage) {
        let params =
            json!({ "sessionId": stage.conversation(), "prompt": [{ "type": "text", "text": prompt }] });
        self.requests.send(stage, Purpose::Turn, "session/prompt", params);
    }

    fn interrupt(&mut self, stage: &mut Stage) {
        self.doomed_since = stage.earliest_command();
        stage.send(notification("session/cancel", json!({ "sessionId": stage.conversation() })));
    }

    fn hear(&mut self, message: &Value, stage: &mut Stage) {
        match self.requests.sort(message) {
            Message::Answer(Purpose::Turn, result) => self.end_turn(result, stage),
            Message::Answer(_, Err(error)) => stage.fail(Reason::ExecutorError, &error),
            Message::Answer(Purpose::Opening, Ok(result)) => self.start_conversation(result, stage),
            Message::Answer(Purpose::Conversation, Ok(result)) => self.set_up(result, stage),
            Message::Answer(Purpose::Setting, Ok(_)) => self.count_settings(self.settings - 1, stage),
            Message::Request("session/request_permission", params) => {
                self.ask(message, &params["toolCall"], stage)
            }
            Message::Request(..) => refuse(message, stage),
            // A conversation that is loaded is played back first.
            Message::Notification("session/update", _) if !stage.standing.is_ready => {}
            Message::Notification("session/update", params) => self.take_update(&params["update"], stage),
            Message::Notification(..) | Message::Other => stage.note_unknown(),
        }
    }

    fn reply(&self, request: &Value, decision: Option<&Decision>) -> Value {
        // Never one that lasts: it would decide calls that no one has seen.
        let kind =
            decision.map(|it| if matches!(it, Decision::Approve) { "allow_once" } else { "reject_once" });
        let option =
            elements(&request["params"]["options"]).find(|it| it["kind"].as_str() == kind && kind.is_some());
        let outcome = option.map_or(
            json!({ "outcome": "cancelled" }),
            |it| json!({ "outcome": "selected", "optionId": it["optionId"] }),
        );
        answer(request, json!({ "outcome": outcome }))
    }
}

impl Acp {
    fn start_conversation(&mut self, greeting: &Value, stage: &mut Stage) {
        if greeting["protocolVersion"] != 1 {
            return stage.fail(Reason::ExecutorError, "the agent does not speak version 1 of ACP");
        }
        let server =
            |command| json!({ "name": "maia", "command": command, "args": TOOL_ARGUMENTS, "env": [] });
        let mut params = json!({
            "cwd": stage.brief.folder,
            "mcpServers": Vec::from_iter(stage.brief.tools_from.iter().map(server)),
            // For Claude's adapter, as Claude Code's own arguments have it. Other agents ignore it.
            "_meta": { "claudeCode": { "options": {
                "settingSources": [], "strictMcpConfig": true, "additionalDirectories": [stage.brief.folder],
            } } },
        });
        let mut method = "session/new";
        match stage.brief.conversation.clone() {
            Some(id) if greeting["agentCapabilities"]["loadSession"] == true => {
                stage.name_conversation(&id);
                (method, params["sessionId"]) = ("session/load", id.into());
            }
            Some(_) => stage.notice("this agent cannot load a conversation, so it begins a new one"),
            None => {}
        }
        self.requests.send(stage, Purpose::Conversation, method, params);
    }

    fn set_up(&mut self, offer: &Value, stage: &mut Stage) {
        stage.name_conversation(text(&offer["sessionId"]));
        let (id, mut settings) = (stage.conversation(), Vec::new());
        // An agent may start in a mode that does not ask.
        if stage.brief.permission == Permission::Ask
            && elements(&offer["modes"]["availableModes"]).any(|it| it["id"] == "default")
        {
            settings.push(("session/set_mode", json!({ "sessionId": id, "modeId": "default" })));
        }
        let option = elements(&offer["configOptions"]).find(|it| it["category"] == "model");
        settings.extend(stage.brief.model.as_ref().map(|model| match option {
            Some(it) => (
                "session/set_config_option",
                json!({ "sessionId": id, "configId": it["id"], "value": model }),
            ),
            None => ("session/set_model", json!({ "sessionId": id, "modelId": model })),
        }));
        self.count_settings(settings.len(), stage);
        settings
            .into_iter()
            .for_each(|(method, params)| self.requests.send(stage, Purpose::Setting, method, params));
    }

    fn count_settings(&mut self, count: usize, stage: &mut Stage) {
        self.settings = count;
        if count == 0 {
            stage.become_ready();
        }
    }

    fn ask(&self, request: &Value, call: &Value, stage: &mut Stage) {
        let is_known = self.call["toolCallId"] == call["toolCallId"];
        let field = |name| if call[name].is_null() && is_known { &self.call[name] } else { &call[name] };
        let kind = match text(field("kind")) {
            "execute" => Kind::Command,
            "edit" | "delete" | "move" => Kind::FileChange,
            _ => Kind::Tool,
        };
        let input = [field("rawInput"), field("content")].into_iter().find(|it| !it.is_null());
        stage.ask(
            request,
            &request["id"],
            kind,
            text(field("title")).to_owned() + &input.map(|it| format!("\n{it:#}")).unwrap_or_default(),
        );
    }

    fn take_update(&mut self, update: &Value, stage: &mut Stage) {
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" => stage.say(text(&update["content"]["text"])),
            "agent_thought_chunk" => stage.think(text(&update["content"]["text"])),
            "tool_call" => {
                self.call = update.clone();
                stage.open_call(text(&update["toolCallId"]), describe(update));
                close_if_ended(update, stage);
            }
            "tool_call_update" => {
                if let (Value::Object(known), Value::Object(new)) = (&mut self.call, update)
                    && known.get("toolCallId") == new.get("toolCallId")
                {
                    known.extend(
                        ["title", "kind", "rawInput"]
                            .into_iter()
                            .filter_map(|it| Some((it.into(), new.get(it)?.clone()))),
                    );
                }
                close_if_ended(update, stage);
            }
            kind if IGNORED.contains(&kind) => {}
            _ => stage.note_unknown(),
        }
    }

    fn end_turn(&mut self, result: Result<&Value, String>, stage: &mut Stage) {
        // The protocol does not oblige the agent to end them, and not all do.
        let running = stage.earliest_command().filter(|_| stage.interrupted_at.is_some());
        stage.effects.kill_since = self.doomed_since.take().or(running);
        let result = match result {
            Ok(result) => result,
            Err(error) => return stage.end_turn(Outcome::Failed(None, error)),
        };
        let count = |name: &str| result["usage"][name].as_u64();
        let (output, cached_input) = (count("outputTokens"), count("cachedReadTokens"));
        let input = count("totalTokens").zip(output).map(|(total, output)| total.saturating_sub(output));
        stage.count(input.or(count("inputTokens")).zip(output).map(|(input, output)| Tokens {
            input,
            cached_input,
            output,
        }));
        stage.end_turn(match text(&result["stopReason"]) {
            "end_turn" => Outcome::Completed,
            "cancelled" => Outcome::Interrupted,
            other => Outcome::Failed(None, format!("the agent has stopped: {other}")),
        });
    }
}

fn describe(call: &Value) -> Vec<Item> {
    let (title, paths) = (cut(text(&call["title"]), LONGEST_TEXT), elements(&call["locations"]));
    match text(&call["kind"]) {
        "execute" => vec![Item::Command { command: title }],
        "edit" | "delete" | "move" if !call["locations"][0].is_null() => {
            paths.map(|it| Item::FileChange { path: cut(text(&it["path"]), LONGEST_TEXT) }).collect()
        }
        _ => vec![Item::Tool { name: title, input: cut(&call["rawInput"].to_string(), LONGEST_TEXT) }],
    }
}

fn close_if_ended(call: &Value, stage: &mut Stage) {
    if matches!(text(&call["status"]), "completed" | "failed") {
        let (raw, content) = (
            &call["rawOutput"],
            String::from_iter(elements(&call["content"]).map(|it| text(&it["content"]["text"]))),
        );
        let output =
            [&*content, text(raw), text(&raw["aggregated_output"])].into_iter().find(|it| !it.is_empty());
        stage.close_call(
            text(&call["toolCallId"]),
            output.unwrap_or_default(),
            call["status"] == "failed",
            raw["exit_code"].as_i64(),
        );
    }
}
