//! The arguments that fit each vendor's program to a sandbox. None holds a key or a prompt.

use maia_api::agent::Executor;
use maia_plan::agent::{GATEWAY, Permission, Vendor};
use serde_json::json;

use crate::Brief;

pub(crate) const TOOL_ARGUMENTS: [&str; 2] = ["mcp", "--worker"];
/// A sandbox of its own could not start inside this one.
const CLAUDE_SETTINGS: [&str; 2] = ["--settings", r#"{"sandbox":{"enabled":false}}"#];
#[rustfmt::skip]
const CLAUDE_EXECUTOR: &[&str] = &[
    "--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose", "--include-partial-messages",
    "--permission-prompt-tool=stdio", "--permission-mode=default",
    // The workspace's hooks and MCP servers stay off. As added folders, its own still give their CLAUDE.md.
    "--setting-sources=", "--strict-mcp-config",
];
/// These would ask hosts that are not allowed.
#[rustfmt::skip]
const CODEX_SETTINGS: &[&str] = &[
    "check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false", "features.plugins=false",
    "features.apps=false",
];

fn codex_settings(has_gateway: bool, more: impl IntoIterator<Item = String>) -> Vec<String> {
    let gateway = [
        r#"model_provider="maia""#.into(),
        r#"model_providers.maia.name="Maia""#.into(),
        format!(r#"model_providers.maia.base_url="http://{GATEWAY}/v1""#),
        r#"model_providers.maia.env_key="OPENAI_API_KEY""#.into(),
    ];
    let all = CODEX_SETTINGS
        .iter()
        .map(|it| it.to_string())
        .chain(gateway.into_iter().filter(|_| has_gateway))
        .chain(more);
    all.flat_map(|setting| ["-c".into(), setting]).collect()
}

/// To go between the program and the user's own.
pub fn interactive_arguments(vendor: Vendor, has_gateway: bool) -> Vec<String> {
    match vendor {
        Vendor::Claude => CLAUDE_SETTINGS.map(Into::into).into(),
        Vendor::Codex => codex_settings(has_gateway, [r#"sandbox_mode="danger-full-access""#.into()]),
    }
}

/// To go between the program and the user's own.
pub fn executor_arguments(brief: &Brief, has_gateway: bool) -> Vec<String> {
    match brief.executor {
        Executor::ClaudeCode => {
            let server =
                |command| json!({ "mcpServers": { "maia": { "command": command, "args": TOOL_ARGUMENTS } } });
            let options = [
                ("model", brief.model.clone()),
                ("resume", brief.conversation.clone()),
                ("mcp-config", brief.tools_from.as_ref().map(|it| server(it).to_string())),
            ];
            let options =
                options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
            CLAUDE_EXECUTOR
                .iter()
                .map(|it| it.to_string())
                .chain((0..=brief.depth).rev().map(|up| format!("--add-dir=.{}", "/..".repeat(up))))
                .chain(options)
                .chain(CLAUDE_SETTINGS.map(Into::into))
                .collect()
        }
        Executor::CodexCli => {
            let mode = if brief.permission == Permission::Ask { "prompt" } else { "approve" };
            // JSON spells a string and a list of them as TOML does.
            let server = brief.tools_from.as_ref().map(|command| {
                let (command, arguments) = (json!(command), json!(TOOL_ARGUMENTS));
                format!(r#"mcp_servers.maia={{command={command},args={arguments},required=true,tool_timeout_sec=86400,default_tools_approval_mode="{mode}"}}"#)
            });
            ["app-server".into()].into_iter().chain(codex_settings(has_gateway, server)).collect()
        }
        Executor::Acp => Vec::new(),
    }
}

/// The whole command. Neither needs a browser in the sandbox, or a port on the host.
pub fn sign_in_arguments(vendor: Vendor) -> [&'static str; 3] {
    match vendor {
        Vendor::Claude => ["claude", "auth", "login"],
        Vendor::Codex => ["codex", "login", "--device-auth"],
    }
}
