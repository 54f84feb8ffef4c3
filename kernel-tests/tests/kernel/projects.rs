//! Real toolchains on real projects, under the default profile, with the PATH of whoever runs the tests.

use std::env;
use std::path::Path;
use std::time::Duration;

use maia_kernel_tests::{Confinement, User, World};

#[track_caller]
fn succeeds(script: &str) {
    let mut world = World::new(User::Invoker, Confinement::Maia);
    world.patience = Duration::from_secs(900);
    let mut command = world.command(&format!("set -e; {script}\necho succeeded"));
    command.envs(
        env::vars_os().filter(|(name, _)| ["HOME", "CARGO_HOME", "RUSTUP_HOME"].iter().any(|it| name == it)),
    );
    command.env("PATH", format!("{}:{}", world.path("bin").display(), env::var("PATH").unwrap()));
    let ran = world.run_command(&mut command);
    assert!(ran.stdout.ends_with("succeeded"), "{}\n{}", ran.stdout, ran.stderr);
}

#[test]
fn maia_builds_itself_and_runs_its_policy_compilers_tests() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    // Its own crates are all compiled afresh, unoptimised. Those of others are reused, where this build has them alike.
    let built = env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let profile: String = env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PROFILE_DEV_"))
        .map(|(name, value)| format!("{name}={value} "))
        .collect();
    succeeds(&format!(
        "mkdir -p target/debug; tar -C '{}' --exclude '*maia*' -c .fingerprint build deps | tar -C target/debug -x
        tar -C '{}' --exclude ./target --exclude ./.git -c . | tar -xm; git init -q
        mkdir -p .cargo; grep -o 'maia[a-z-]*' Cargo.lock | sort -u | sed 's/.*/profile.dev.package.&.opt-level = 0/' >>.cargo/config.toml
        cargo() {{ box env CARGO_INCREMENTAL=0 {profile} cargo \"$@\"; }}
        cargo build --offline --workspace --bins --test compiler; box target/debug/maia version
        cargo test --offline --workspace --test compiler >said; grep 'ok. [1-9]' said",
        built.display(),
        repository.display()
    ));
}

#[test]
fn an_npm_project_installs_a_dependency_and_runs_its_tests() {
    succeeds(
        r#"mkdir part; echo '{"name": "part", "version": "1.0.0"}' >part/package.json; echo 'exports.n = 2' >part/index.js
        echo '{"scripts": {"test": "node --test"}, "dependencies": {"part": "file:part"}}' >package.json
        cat >a.test.js <<'END'
require("node:test")("it works", () => {
  new WebAssembly.Memory({ initial: 1 });
  require("assert").equal(require("child_process").execSync("echo 2"), require("part").n + "\n");
});
END
        box npm install --offline; box npm test | grep 'pass 1'"#,
    );
}

#[test]
fn a_python_project_runs_its_tests_in_a_virtual_environment() {
    succeeds(
        r#"printf 'import sys, unittest\nclass T(unittest.TestCase):\n def test(self): self.assertIn("env", sys.prefix)\n' >test_a.py
        python3 -m venv .venv; (. .venv/bin/activate; box python -m unittest test_a; box pip --version)
        box python3 -m venv env; env/bin/python -m unittest test_a"#,
    );
}

#[test]
fn a_c_program_is_compiled_and_traced() {
    succeeds(
        r#"echo 'int main(void) { return 0; }' >a.c
        box sh -c 'cc a.c -o /tmp/a && strace -e trace=exit_group /tmp/a' 2>&1 | grep 'exit_group(0)'"#,
    );
}
