use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use maia_policy_compiler::{
    Admission, Diagnostic, Entry, Facts, Flags, Host, Identity, Operation, Policy, Verdict, Workspace,
    compile,
};

pub(crate) const REPOSITORY_DEFAULT: &str = "/work/.maia/execution-profiles/default.jsonc";
pub(crate) const MINE: &str = "/state/execution-profiles/mine.jsonc";
pub(crate) const SETTINGS: &str = "/state/config.jsonc";

#[derive(Clone)]
pub(crate) struct FakeHost {
    entries: BTreeMap<PathBuf, (Entry, Vec<u8>)>,
    pub(crate) variables: BTreeMap<&'static str, &'static str>,
    pub(crate) once_writable: Vec<&'static str>,
    pub(crate) admitted: Vec<Admission>,
    pub(crate) facts: Facts,
}

impl FakeHost {
    /// A path that ends in `/` is a folder, `a -> b` is a link, and the rest are files.
    pub(crate) fn with(paths: &[&str]) -> Self {
        let facts = Facts {
            folder: "/work".into(),
            has_fuse: true,
            home: "/home/me".into(),
            workspace: Workspace { root: "/work".into(), ..Workspace::default() },
            state: "/state".into(),
            identity: Identity::NodeOwner,
            user_name: "me".into(),
            memory_bytes: 16 << 30,
            landlock_abi: 6,
            stand_ins: Vec::new(),
            named_files: Vec::new(),
            own_names: vec!["laptop".into()],
            remembered: Vec::new(),
            offers: Vec::new(),
            program: None,
        };
        let mut host = Self {
            entries: BTreeMap::new(),
            variables: BTreeMap::new(),
            once_writable: Vec::new(),
            admitted: Vec::new(),
            facts,
        };
        for path in ["/usr/", "/etc/", "/work/", "/home/me/", "/state/"].iter().chain(paths) {
            match path.split_once(" -> ") {
                Some((link, target)) => host.add(link, Entry::Link(target.into()), b""),
                None if path.ends_with('/') => host.add(path, Entry::Folder { owner: 1 }, b""),
                None => host = host.file(path, ""),
            }
        }
        host
    }

    fn add(&mut self, path: &str, entry: Entry, contents: &[u8]) {
        let folders = Path::new(path).ancestors().skip(1);
        self.entries.extend(folders.map(|folder| (folder.into(), (Entry::Folder { owner: 1 }, Vec::new()))));
        self.entries.insert(path.into(), (entry, contents.into()));
    }

    pub(crate) fn file(mut self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.add(path, Entry::File { owner: 1, executable: true }, contents.as_ref());
        self
    }

    pub(crate) fn compile(&self, line: &str) -> Result<Policy, Vec<Diagnostic>> {
        compile(self, &self.facts, &flags(line)).map_err(|diagnostics| diagnostics.into_sorted())
    }

    #[track_caller]
    pub(crate) fn errors(&self, line: &str) -> Vec<Diagnostic> {
        self.compile(line).expect_err("the policy was accepted")
    }

    /// `-`, `r` or `w` for each path: the most that reaches the host's file.
    pub(crate) fn access(&self, policy: &Policy, paths: &[&str]) -> String {
        let allows = |operation, path: &str| {
            policy.explain(self, &self.facts, operation, path.as_ref()).unwrap().verdict == Verdict::Allowed
        };
        let letter = |path: &&str| match (allows(Operation::Read, path), allows(Operation::Write, path)) {
            (_, true) => 'w',
            (true, _) => 'r',
            _ => '-',
        };
        paths.iter().map(letter).collect()
    }

    #[track_caller]
    pub(crate) fn gives(&self, line: &str, paths: &[&str]) -> String {
        self.access(&self.compile(line).unwrap(), paths)
    }
}

/// Pairs of a flag's name and its value.
fn flags(line: &str) -> Flags {
    let mut flags = Flags::default();
    for pair in line.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair[0] {
            "-x" => flags.execution_profile = Some(pair[1].into()),
            "--read" => flags.read.push(pair[1].into()),
            "--write" => flags.write.push(pair[1].into()),
            "--deny" => flags.deny.push(pair[1].into()),
            "--env" => flags.env.push(pair[1].into()),
            "--memory" => flags.memory = Some(pair[1].into()),
            "--net" => flags.net.push(pair[1].into()),
            "--host-port" => flags.host_port.push(pair[1].into()),
            "--publish" => flags.publish.push(pair[1].into()),
            other => panic!("no test flag {other}"),
        }
    }
    flags
}

impl Host for FakeHost {
    fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.variables.get(name.to_str()?).map(Into::into)
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        Ok(self.entries.get(path).map_or(Entry::Missing, |(entry, _)| entry.clone()))
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let (_, contents) = self.entries.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(contents.iter().copied().take(limit).collect())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let inside = self.entries.keys().filter(|path| path.parent() == Some(folder));
        Ok(inside.map(|path| path.file_name().unwrap().into()).collect())
    }

    fn list_selected(&self, folder: &Path, select: fn(&Path, Option<&Path>) -> bool) -> Vec<PathBuf> {
        let is_selected = |path: &PathBuf| match &self.entries[path].0 {
            Entry::Link(target) => select(path, Some(target)),
            _ => select(path, None),
        };
        self.list(folder).unwrap().iter().map(|name| folder.join(name)).filter(is_selected).collect()
    }

    fn controls(&self, folder: &Path) -> Vec<(PathBuf, maia_policy_compiler::Control)> {
        use maia_policy_compiler::Control::*;
        vec![(folder.join(".git"), GitFolder), (folder.join(".maia"), RunByHost)]
    }

    fn was_writable(&self, path: &Path) -> bool {
        self.once_writable.iter().any(|folder| path.starts_with(folder))
    }

    fn admission(&self, root: &Path, file: &Path) -> Option<Admission> {
        self.admitted.iter().find(|it| it.workspace == root && it.file == file).cloned()
    }

    fn is_privately_readable(&self, _: &Path) -> bool {
        false
    }
}
