//! Runs a script, and its Node, beside a scripted model in a network that has only a loopback. See `agents.bash`.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Confinement, User, World};

/// The script to run in `world`, in place of `script`.
pub fn beside_model(world: &World, script: &str) -> String {
    let files = [
        ("model.py", include_str!("model.py")),
        ("puppet.py", include_str!("puppet.py")),
        ("client.mjs", include_str!("client.mjs")),
        ("script", &[include_str!("prelude.bash"), include_str!("agents.bash"), script].concat()),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(world.path("outside").join(name), text).unwrap());
    let run = r#"ip link set lo up; exec setpriv --inh-caps=-all --ambient-caps=-all bash "$OUTSIDE/script""#;
    format!(
        r#"((EUID == 0)) || own=(--map-current-user --keep-caps); exec unshare "${{own[@]}}" --net bash -c '{run}'"#
    )
}

/// The script prints `expected`, for each kind of user.
#[track_caller]
pub fn with_model(script: &str, expected: &str) {
    for user in User::all() {
        let world = World::new(user, Confinement::Maia);
        world.assert_prints(&beside_model(&world, script), expected);
    }
}

/// The script prints `expected` in a repository, with the real agents on PATH as npm has installed them.
#[track_caller]
pub fn with_agents(script: &str, expected: &str) {
    let modules = env::current_exe().unwrap().ancestors().nth(3).unwrap().join("agents/node_modules");
    assert!(modules.exists(), "the agents are not installed: run kernel-tests/agents/install");
    let has_node = |folder: &PathBuf| folder.join("node").exists();
    let node =
        env::split_paths(&env::var_os("PATH").unwrap()).find(has_node).expect("Node.js is not on PATH");
    let (world, sdk) =
        (World::new(User::Invoker, Confinement::Maia), Path::join(&modules, "@modelcontextprotocol/sdk"));
    let setup = format!("export PATH={:?}:$PATH:{node:?} SDK={sdk:?}; repository\n", modules.join(".bin"));
    world.assert_prints(&beside_model(&world, &(setup + script)), expected);
}
