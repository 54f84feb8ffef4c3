//! Times Maia beside bubblewrap, tmux, socat, tinyproxy and no sandbox, in one run, and prints Markdown.
//!
//! `bench/run [SECTION...]` builds and runs it.

mod agents;
mod chart;
mod client;
mod git;
mod governor;
mod idle;
mod interfaces;
mod launch;
mod network;
mod processes;
mod rig;
mod routines;
mod sessions;
mod terminals;
mod timing;
mod work;

use std::process::ExitCode;

use crate::rig::Rig;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
type Section = (&'static str, fn(&Rig) -> Result);

const SECTIONS: [Section; 22] = [
    ("launch", launch::beside_bubblewrap),
    ("first", launch::first_of_a_policy),
    ("cold", launch::cold),
    ("scale", launch::scale),
    ("work", work::inside_and_outside),
    ("git", git::inside_and_outside),
    ("network", network::beside_relays),
    ("explain", work::watched),
    ("sessions", sessions::small_and_large),
    ("holds", sessions::holds),
    ("output", sessions::output_speed),
    ("floods", terminals::floods),
    ("history", terminals::memory),
    ("echo", terminals::echo),
    ("scripting", terminals::scripting),
    ("agents", agents::overheads),
    ("fires", routines::punctuality),
    ("routines", routines::many),
    ("commands", interfaces::every_command),
    ("many", governor::many_sessions),
    ("storm", governor::under_storms),
    ("idle", idle::idle_node),
];

fn main() -> ExitCode {
    let run = || -> Result {
        let names = SECTIONS.map(|(name, _)| name);
        let chosen: Vec<_> = std::env::args().skip(1).collect();
        if let [first, rest @ ..] = &chosen[..]
            && first == client::FLAG
        {
            return client::run(rest);
        }
        if let [first, rest @ ..] = &chosen[..]
            && first == agents::FLAG
        {
            return agents::play(rest);
        }
        if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(format!("there is no section {unknown:?}; they are: {}", names.join(", ")).into());
        }
        let rig = Rig::new()?;
        let mut sections =
            SECTIONS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name));
        sections.try_for_each(|(_, section)| section(&rig))?;
        std::env::var_os("MAIA_CHART").map_or(Ok(()), |file| Ok(std::fs::write(file, chart::draw()?)?))
    };
    run().map_or_else(
        |error| {
            eprintln!("maia-bench: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
