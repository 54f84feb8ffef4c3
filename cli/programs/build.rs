//! Links `maia` statically, because the dynamic loader costs as much as all the rest of its start-up.
//!
//! `maia-node` must stay dynamic to look up users, and rustc's `crt-static` cannot be set for one program of
//! a package. So for `maia` alone, each shared library's name is pointed at the archive that replaces it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const REPLACEMENTS: [(&str, &str); 3] = [
    ("libc.so", "GROUP(-l:libc.a -l:libgcc.a -l:libgcc_eh.a)"),
    ("libgcc_s.so", ""),
    ("libm.so", "INPUT(-l:libm.a)"),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native =
        env::var("HOST") == env::var("TARGET") && env::var("TARGET").is_ok_and(|it| it.ends_with("-gnu"));
    if !is_native || !["libc.a", "libm.a", "libgcc_eh.a", "rcrt1.o"].into_iter().all(compiler_has) {
        return;
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (library, script) in REPLACEMENTS {
        fs::write(folder.join(library), format!("/* A linker script. */ {script}\n"))
            .expect("OUT_DIR is writable");
    }
    for argument in ["-static-pie", "-Wl,-z,pack-relative-relocs", &format!("-L{}", folder.display())] {
        println!("cargo::rustc-link-arg-bin=maia={argument}");
    }
}

/// The compiler answers with the bare name for a file that it does not have.
fn compiler_has(file: &str) -> bool {
    let answer = Command::new("cc").arg(format!("-print-file-name={file}")).output();
    answer.is_ok_and(|answer| answer.stdout.starts_with(b"/"))
}
