//! `maia package` and `maia completion`: the files that go with the programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap_complete::Shell;
use maia_api::Error;
use maia_api::node::{Completion, Package, Packaged, Script};

use crate::node::systemd::{self, Manager};
use crate::node::{self, PACKAGED_NAME, PACKAGED_PROGRAM, apparmor};
use crate::print::{Printer, views};
use crate::{Result, describe};

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "usr/share/bash-completion/completions/maia"),
    (Shell::Zsh, "usr/share/zsh/vendor-completions/_maia"),
    (Shell::Fish, "usr/share/fish/vendor_completions.d/maia.fish"),
];
const UNITS: [(Manager, &str); 2] = [
    (Manager::System, "usr/lib/systemd/system/maia.service"),
    (Manager::User, "usr/lib/systemd/user/maia.service"),
];
/// Not in /etc, because an AppArmor before 4.0 fails on it.
const PROFILE: &str = "usr/share/maia/apparmor/maia";

fn completion(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut describe::parser(), "maia", &mut script);
    String::from_utf8_lossy(&script).into()
}

pub(super) fn print_completion(shell: Shell, printer: Printer) -> Result<()> {
    printer.result::<Completion>(&Script { text: completion(shell) }, |it| it.text.clone())
}

fn write_manual(command: &clap::Command, folder: &Path) -> io::Result<()> {
    let page = clap_mangen::Man::new(command.clone()).source(concat!("maia ", env!("CARGO_PKG_VERSION")));
    page.generate_to(folder)?;
    command.get_subcommands().try_for_each(|inner| write_manual(inner, folder))
}

pub(super) fn lay_out(root: &Path, printer: Printer) -> Result<()> {
    let (own, installed) = (node::program()?, Path::new(PACKAGED_PROGRAM));
    let mut texts = vec![(PROFILE, apparmor::profile(PACKAGED_NAME, installed)?)];
    texts.extend(COMPLETIONS.map(|(shell, path)| (path, completion(shell))));
    texts.extend(UNITS.map(|(manager, path)| (path, systemd::packaged_unit_file(manager))));

    let folder =
        |path: &str| -> io::Result<PathBuf> { fs::create_dir_all(root.join(path)).map(|()| root.join(path)) };
    let write = || {
        // Every user must be able to read and run them.
        rustix::process::umask(0o022.into());
        // Copying a file onto itself would empty it.
        let programs = folder("usr/bin")?;
        for name in ["maia", "maia-node"] {
            fs::copy(own.with_file_name(name), programs.join(".new"))?;
            fs::set_permissions(programs.join(".new"), PermissionsExt::from_mode(0o755))?;
            fs::rename(programs.join(".new"), programs.join(name))?;
        }
        for (path, text) in texts {
            let (parent, name) = path.rsplit_once('/').expect("each is in a folder");
            fs::write(folder(parent)?.join(name), text)?;
        }
        write_manual(&describe::parser(), &folder("usr/share/man/man1")?)
    };
    write().map_err(|error| {
        Error::invalid(
            format!("cannot write under {}: {error}", root.display()),
            "name a folder that you can write to",
        )
    })?;
    printer.result::<Package>(&Packaged { folder: root.display().to_string() }, |it| {
        views::line("Wrote", &it.folder)
    })
}
