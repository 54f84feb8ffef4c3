//! Runs shell scripts against the built `maia`, each in a world of its own.
//!
//! A script runs in bash, in an empty workspace, with a throwaway HOME and MAIA_HOME. `box [FLAGS --] COMMAND`
//! runs a command in the sandbox, `$OUTSIDE` is a folder that no rule grants, and `$CANARY` is a file in it.
//! In a control run `box` runs the command with no sandbox.

mod agents;
mod delegation;
mod internet;
pub mod terminal;
mod world;

pub use agents::{beside_model, with_agents, with_model};
pub use internet::{online, with_internet};
pub use world::{Confinement, User, World, program};

/// The script prints `expected`, for each kind of user.
#[track_caller]
pub fn prints(script: &str, expected: &str) {
    for user in User::all() {
        World::new(user, Confinement::Maia).assert_prints(script, expected);
    }
}

/// The script prints `expected` in a repository with one commit, for each kind of user whose Sessions can commit.
#[track_caller]
pub fn in_repository(script: &str, expected: &str) {
    let users = Vec::from_iter(User::all().into_iter().filter(|user| user.has_fuse()));
    assert!(!users.is_empty(), "the tests of git need /dev/fuse");
    for user in users {
        World::new(user, Confinement::Maia).assert_prints(&format!("repository\n{script}"), expected);
    }
}

/// The script prints `expected`, with tmux at hand for a person's terminals.
#[track_caller]
pub fn with_windows(script: &str, expected: &str) {
    prints(&format!("{}{script}", include_str!("windows.bash")), expected);
}

/// The control for a denial that [`denied`] cannot express.
#[track_caller]
pub fn prints_unconfined(script: &str, expected: &str) {
    for user in User::all() {
        World::new(user, Confinement::None).assert_prints(script, expected);
    }
}

/// The script prints `expected`, with the sandbox and without.
#[track_caller]
pub fn as_bare(script: &str, expected: &str) {
    World::new(User::Invoker, Confinement::None).assert_prints(script, expected);
    prints(script, expected);
}

/// The script prints "breach" without the sandbox, and does not with it.
///
/// It makes its attempt with `attempt [FLAGS --] CODE`, which proves that the launch itself worked.
#[track_caller]
pub fn denied(script: &str) {
    for user in User::all() {
        let control = World::new(user, Confinement::None).run(script);
        assert!(
            control.stdout.contains("breach"),
            "as {user:?}, the attempt fails even unconfined: {control:#?}"
        );
        let confined = World::new(user, Confinement::Maia).run(script);
        assert!(
            confined.stdout.contains("launched"),
            "as {user:?}, the attempt was not launched: {confined:#?}"
        );
        assert!(!confined.stdout.contains("breach"), "as {user:?}, the attempt succeeded: {confined:#?}");
    }
}
