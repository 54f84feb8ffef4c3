//! What the sandbox costs a command once it runs. Each time includes the launch.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::Result;
use crate::rig::Rig;
use crate::timing::{APART, take_turns};

const GIBIBYTE: &str = "dd if=/dev/zero bs=128K count=8192 status=none";

pub(crate) fn inside_and_outside(rig: &Rig) -> Result {
    let (files, library) = (rig.large_workspace()?, rig.workspace("crate")?);
    write_crate(&library)?;
    // In each script, "$@" is `maia exec --` or nothing.
    let jobs = [
        (
            "Read 20,000 small files",
            &files,
            21,
            r#""$@" sh -c 'find files -type f -exec cat {} + >/dev/null'"#.into(),
        ),
        ("Compile a crate", &library, 15, r#"rm -rf target; "$@" cargo build --offline --quiet"#.into()),
        ("Pipe 1 GiB out", &files, 11, format!(r#""$@" {GIBIBYTE} | cat >/dev/null"#)),
        ("Pipe 1 GiB through", &files, 11, format!(r#"{GIBIBYTE} | "$@" cat | cat >/dev/null"#)),
    ];
    println!("| Work | Outside, ms | Inside, ms | Inside over outside |\n|---|---|---|---|");
    for (name, workspace, rounds, script) in jobs {
        let [mut outside, mut inside] = [(); 2].map(|()| rig.command("sh", workspace));
        outside.args(["-c", &script, "sh"]);
        inside.args(["-c", &script, "sh"]).arg(&rig.program).args(["exec", "--"]);
        let [outside, inside] =
            take_turns([outside, inside], (rounds, 1), Duration::ZERO)?.map(|it| it.median());
        println!("| {name} | {outside:.0} | {inside:.0} | {:.2} |", inside / outside);
    }
    println!();
    Ok(())
}

fn write_crate(folder: &Path) -> Result {
    let item = |number| {
        format!(
            "#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)] pub struct S{number}(String, Vec<u32>);\n\
             pub fn sort{number}(mut all: Vec<S{number}>) -> String {{ all.sort(); format!(\"{{all:?}}\") }}\n"
        )
    };
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), "[package]\nname = \"sample\"\nedition = \"2021\"\n")?;
    Ok(fs::write(folder.join("src/lib.rs"), (0..100).map(item).collect::<String>())?)
}

pub(crate) fn watched(rig: &Rig) -> Result {
    let (workspace, script) = (rig.large_workspace()?, "find files -type f -exec cat {} +");
    let run = |flags: &[&str]| {
        let mut command = rig.maia(&workspace, &[&["exec"], flags, &["--", "sh", "-c", script]].concat());
        command.stderr(std::process::Stdio::null());
        command
    };
    let [plain, watched] = take_turns([run(&[]), run(&["--explain"])], (3, 3), APART)?.map(|it| it.median());
    println!("| Reading 20,000 files | `maia exec`, ms | With `--explain`, ms |\n|---|---|---|");
    println!("| | {plain:.0} | {watched:.0} |\n");
    Ok(())
}
