//! A Node that has been in use for a while.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::processes::{family, is_nodes_own, sum};
use crate::rig::{Rig, output};
use crate::{Result, agents};

pub(super) struct Scene {
    pub(super) rig: Rig,
    workspace: PathBuf,
}

impl Scene {
    pub(super) fn new(scale: usize) -> Result<Self> {
        let rig = Rig::new()?;
        let scene = Self { workspace: rig.workspace("small")?, rig };
        scene.fill_workspace(scale)?;
        let run = |words: &str| output(&mut scene.maia(words)).map(drop);
        let script =
            |words: &str, script: String| output(scene.maia(words).args(["--", "sh", "-c", &script]));
        let lines =
            format!("seq -f 'line %g of a log, of about the usual length' {}; echo end", 5000 * scale);

        script("session create --title changed --base HEAD", format!("seq {} | xargs touch", 20 * scale))?;
        run("session wait changed")?;
        let refusals = format!("for n in $(seq {}); do getent hosts $n.example.com; done", 5 * scale);
        script("session create --title server", format!("{refusals}; {lines}; sleep 9999"))?;
        script("terminal create --title shell --columns 120 --rows 40", format!("{lines}; cat"))?;
        fs::copy(std::env::current_exe()?, scene.workspace.join("agent"))?;
        run(&format!("session create --title agent --executor acp -- ./agent {} executor", agents::FLAG))?;
        for number in 0..scale {
            (0..5).try_for_each(|_| run("session create -- sleep 9999"))?;
            (0..50).try_for_each(|_| run("session create -- true"))?;
            (0..20).try_for_each(|_| run("session turn send --session agent --wait 1"))?;
            (0..5).try_for_each(|it| {
                run(&format!("routine create --name r{number}-{it} --cron @yearly --yes -- true"))
            })?;
            for name in [number * 2, number * 2 + 1] {
                fs::write(scene.rig.home().with_file_name("key"), "made-up-key")?;
                let login = format!(
                    "login gateway --name c{name} --base-url https://example.com --api-key-stdin --yes"
                );
                output(scene.maia(&login).stdin(fs::File::open(scene.rig.home().with_file_name("key"))?))?;
                run(&format!("project register {}", scene.rig.workspace(&format!("p{name}"))?.display()))?;
            }
        }
        rustix::fs::sync();
        Ok(scene)
    }

    fn fill_workspace(&self, scale: usize) -> Result {
        for folder in (0..30 * scale).map(|number| self.workspace.join(format!("files/{number}"))) {
            fs::create_dir_all(&folder)?;
            (0..100).try_for_each(|it| fs::write(folder.join(it.to_string()), format!("{it}\n")))?;
        }
        let commit = "git add . && git -c user.name=Bench -c user.email=bench@example.com commit -qm files";
        output(self.rig.command("sh", &self.workspace).args(["-c", commit]))?;
        let each = |spell: fn(usize) -> String| Vec::from_iter((0..15 * scale).map(spell));
        let (deny, allow) = (each(|it| format!("files/{it}/7")), each(|it| format!("{it}.example.com")));
        let profiles = self.rig.home().join("execution-profiles");
        fs::create_dir_all(&profiles)?;
        let rules = json!({ "filesystem": { "deny": deny }, "network": { "allow": allow } });
        Ok(fs::write(profiles.join("rules.jsonc"), rules.to_string())?)
    }

    /// The peaks of the Node's three processes, in MiB.
    pub(super) fn memory(&self) -> Result<f64> {
        let family = family(self.rig.ask(&self.workspace, &["node", "status"])?["pid"].to_string())?;
        Ok(family
            .iter()
            .filter(|pid| is_nodes_own(pid))
            .map(|pid| sum(pid, "status", "VmHWM:"))
            .sum::<Result<u64>>()? as f64
            / 1024.0)
    }

    pub(super) fn maia(&self, words: &str) -> Command {
        self.rig.maia(&self.workspace, &Vec::from_iter(words.split(' ')))
    }
}
