//! Runs a script, and its Node, in a network that has only the test's own servers. See `internet.bash`.

use crate::{Confinement, User, World};

/// `servers` is run first, with the right to use `far`.
pub fn with_internet(world: &World, servers: &str, script: &str) -> String {
    let write = |name: &str, text: &str| std::fs::write(world.path("outside").join(name), text).unwrap();
    write("internet.py", include_str!("internet.py"));
    write("script", &format!("{}{script}", include_str!("prelude.bash")));
    // What an ordinary user needed for the set-up, their Node must not have.
    let run = r#"exec setpriv --inh-caps=-all --ambient-caps=-all bash "$OUTSIDE/script""#;
    let library = [include_str!("prelude.bash"), include_str!("internet.bash")].concat();
    write("setup", &format!("{library}\nmake_internet\n{servers}\n{run}"));
    r#"((EUID == 0)) || own=(--map-current-user --keep-caps); exec unshare "${own[@]}" --net --mount --uts bash "$OUTSIDE/setup""#.into()
}

/// The script prints `expected`, for each kind of user.
#[track_caller]
pub fn online(script: &str, expected: &str) {
    for user in User::all() {
        let world = World::new(user, Confinement::Maia);
        world.assert_prints(&with_internet(&world, "", script), expected);
    }
}
