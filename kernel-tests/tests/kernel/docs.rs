//! The manual's examples, as they are written, in a small npm project and with the real agents.
//!
//! A page's `sh` blocks run in order. `bash` marks those that build or install, and `console` is a transcript.

use std::fs;
use std::path::{Path, PathBuf};

use maia_kernel_tests::{prints, with_agents};

const PROJECT: &str = r#"echo '{"scripts": {"test": "true", "start": "node server.js"}}' >package.json; echo .env >.gitignore; touch .env train.py
    echo 'require("http").createServer((_, it) => it.end()).listen(3000, () => console.log("listening"))' >server.js
    printf '#!/bin/sh\ndate >made\n' | tee agent >sync; chmod +x agent sync; git add .; git commit -qm app
    git init -q --bare $OUTSIDE/origin; git remote add origin $OUTSIDE/origin; mkdir ~/datasets; gateway
    printf 'audit=false\nupdate-notifier=false\n' >.npmrc; BUILD=7
"#;

/// What a reader does at the keyboard: agrees, watches for a moment, types a prompt, or lets a short job end.
const READER: &str = r#"maia() {
        case "$*" in
        *--attach | 'attach work') window w 80 24 maia "$@"; eventually shows w detaches; tmux kill-session -t w ;;
        *--follow) command maia "$@" | grep -q listening ;;
        'attach fix') command maia "$@" | grep -q done ;;
        'exec -- claude') command maia "$@" <<<hello ;;
        'session diff fix login'*) ending 'fix login'; command maia "$@" ;;
        *) command maia "$@" 2>$OUTSIDE/said || { grep -q confirmation_required $OUTSIDE/said && agree "$@"; } || ! cat $OUTSIDE/said >&2 ;;
        esac
    }
    agree() { { eventually grep -q 'y/N' $OUTSIDE/asked; echo y; } | script -qfec "maia ${*@Q}" $OUTSIDE/asked && rm $OUTSIDE/asked; }
    window idle 9 9 sleep 999
"#;

/// What a page takes to be there already.
fn scene_of(page: &str) -> &'static str {
    match page {
        "agents" => "puppet; send 'ask it'; asked",
        "network" => "maia session create --title api -- sleep 999",
        "scripting" => "maia policy init",
        _ => "",
    }
}

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let all = [root.into(), root.join("docs")].into_iter().flat_map(|it: PathBuf| fs::read_dir(it).unwrap());
    all.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref())).collect()
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let opening = format!("```{language}\n");
    text.split(&opening).skip(1).map(|it| it.split_once("```").unwrap().0.into()).collect()
}

#[test]
fn every_example_runs() {
    let scripts = pages().into_iter().map(|page| (blocks(&page, "sh").concat(), page));
    let scripts = Vec::from_iter(scripts.filter(|(script, _)| !script.is_empty()));
    assert!(scripts.len() > 8);
    for (script, page) in scripts {
        let name = page.file_stem().unwrap().to_str().unwrap();
        let (windows, scene) = (include_str!("../../src/windows.bash"), scene_of(name));
        let checked = format!("trap 'echo \"failed: $BASH_COMMAND\" >&3' ERR\n{script}");
        with_agents(
            &format!("{windows}{PROJECT}{READER}exec 3>&1 >&2; {scene}\n{checked}echo {name} >&3"),
            name,
        );
    }
}

#[test]
fn every_profile_and_setting_is_valid() {
    for text in pages().iter().flat_map(|page| blocks(page, "jsonc")) {
        let file = if text.contains("\"ceiling\"") { "config.jsonc" } else { "execution-profiles/p.jsonc" };
        prints(
            &format!(
                "mkdir -p ~/datasets secrets $MAIA_HOME/execution-profiles; touch .env; echo {{}} >$MAIA_HOME/execution-profiles/p.jsonc
                cat >$MAIA_HOME/{file} <<'END'\n{text}END\nbox -x p -- echo valid"
            ),
            "valid",
        );
    }
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for (link, _) in text.split("](").skip(1).filter_map(|it| it.split_once(')')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let is_anchor = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                line.starts_with('#')
                    && words.replace(|it: char| !it.is_alphanumeric() && it != '-', "") == anchor
            };
            let is_found = target.exists()
                && (anchor.is_empty() || fs::read_to_string(&target).unwrap().lines().any(is_anchor));
            assert!(is_found, "{} links to {link}", page.display());
        }
    }
}
