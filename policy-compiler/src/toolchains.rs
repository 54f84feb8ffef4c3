//! Finds the user's toolchains and downloaded packages, without the tokens that lie beside them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::host::{Entry, is_in_system_folder, is_reserved, workspace_objection};
use crate::paths::Located;
use crate::resolve::{Context, Resolved};
use crate::tree::{Access, Role, Rule};

/// A folder in which a tool keeps things, and the parts of it that hold no credentials. `""` is all of it.
struct ToolHome {
    /// Moves the folder, and is passed to the Session when set.
    variable: Option<&'static str>,
    /// Relative to the home folder.
    default: Option<&'static str>,
    programs: &'static [&'static str],
    packages: &'static [&'static str],
}

const fn tool(
    variable: &'static str,
    default: &'static str,
    programs: &'static [&'static str],
    packages: &'static [&'static str],
) -> ToolHome {
    const fn unless_empty(text: &'static str) -> Option<&'static str> {
        if text.is_empty() { None } else { Some(text) }
    }
    ToolHome { variable: unless_empty(variable), default: unless_empty(default), programs, packages }
}

const ALL: &[&str] = &[""];

#[rustfmt::skip]
const TOOL_HOMES: &[ToolHome] = &[
    tool("RUSTUP_HOME", ".rustup", ALL, &[]),
    tool("CARGO_HOME", ".cargo", &["bin"], &["registry", "git"]),
    tool("PYENV_ROOT", ".pyenv", ALL, &[]),
    tool("NVM_DIR", ".nvm", ALL, &[]),
    tool("VOLTA_HOME", ".volta", ALL, &[]),
    tool("RBENV_ROOT", ".rbenv", ALL, &[]),
    tool("ASDF_DATA_DIR", ".asdf", ALL, &[]),
    tool("SDKMAN_DIR", ".sdkman", &["bin", "candidates", "src"], &[]),
    tool("JAVA_HOME", "", ALL, &[]),
    tool("GOROOT", "", ALL, &[]),
    tool("GOPATH", "go", &["bin"], &["pkg/mod"]),
    tool("GOMODCACHE", "", &[], ALL),
    tool("BUN_INSTALL", ".bun", &["bin", "install/global"], &["install/cache"]),
    tool("GRADLE_USER_HOME", ".gradle", &["jdks"], &["caches/modules-2", "wrapper"]),
    tool("", ".m2", &[], &["repository", "wrapper"]),
    tool("", ".npm", &[], &["_cacache"]),
    tool("", ".ghcup", ALL, &[]),
    tool("", ".elan", ALL, &[]),
    tool("", ".opam", ALL, &[]),
    tool("", ".tool-versions", ALL, &[]),
    tool("", ".local", &["lib", "pipx/venvs", "pipx/shared"], &[]),
    tool("", ".local/share", &["fnm", "mise", "pipx/venvs", "pipx/shared", "uv/python", "uv/tools"], &["pnpm/store"]),
    tool("", ".cache", &["ms-playwright", "node/corepack"], &["pip", "uv", "yarn"]),
    tool("", ".conda", &["envs"], &[]),
    tool("", "anaconda3", ALL, &[]),
    tool("", "miniconda3", ALL, &[]),
    tool("", "miniforge3", ALL, &[]),
];

/// Folders in a tool's home with one installation for each version, each of which can have its own tokens.
#[rustfmt::skip]
const VERSION_LISTS: &[(&str, &str)] = &[
    (".nvm", "versions/node"), (".pyenv", "versions"), (".volta", "tools/image/node"), (".asdf", "installs/nodejs"),
    (".asdf", "installs/python"), (".local/share", "mise/installs/node"), (".local/share", "mise/installs/python"),
    (".conda", "envs"), ("anaconda3", "envs"), ("miniconda3", "envs"), ("miniforge3", "envs"),
];

/// Stores that hold nothing but programs, at a fixed place.
const PROGRAM_STORES: &[&str] = &["/nix/store", "/gnu/store", "/snap"];
/// Not on PATH, but what the links in /usr/bin lead through.
const ALTERNATIVES: &str = "/etc/alternatives";
/// What the programs in a `bin` folder expect beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share"];
/// Show that the folder above a `bin` is one installation: a Python environment, conda, a JDK, Go, Homebrew.
const INSTALLATION_MARKS: &[&str] = &["pyvenv.cfg", "conda-meta", "lib/modules", "pkg/tool", "Cellar"];
/// Files in which tools keep tokens, relative to a granted folder.
pub(crate) const TOKEN_FILES: &[&str] =
    &[".condarc", ".env", ".netrc", ".npmrc", ".pypirc", "credentials", "credentials.toml", "pip.conf"];

/// Each names the authorities that the caller trusts: a file, or folders as PATH does.
#[rustfmt::skip]
const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
];
/// Where the links in /etc/ssl lead on SUSE.
const CERTIFICATE_STORE: &str = "/var/lib/ca-certificates";

const CERTIFICATES: &str = "the certificates that you trust";
const TOOLCHAIN: &str = "your toolchains";
const PACKAGES: &str = "your downloaded packages";
const TOKENS: &str = "a token file beside a toolchain";

#[derive(Default)]
pub(crate) struct Toolchains {
    pub(crate) rules: Vec<Located>,
    pub(crate) variables: Vec<(&'static str, OsString)>,
}

/// `home` is the caller's home folder, free of links. `program` is shown too.
pub(crate) fn find(context: Context, home: &Path, program: Option<&Path>) -> Toolchains {
    let mut search = Search { context, home, found: Toolchains::default(), visited: BTreeSet::new() };
    program.inspect(|it| _ = search.grant(it, Role::Plain, "for `maia mcp --worker`"));
    for tool in TOOL_HOMES {
        search.tool_home(tool);
    }
    for file in &context.facts.named_files {
        search.grant(file, Role::Plain, "named by your settings");
    }
    search.grant(Path::new(CERTIFICATE_STORE), Role::Public, CERTIFICATES);
    for (name, value) in
        CERTIFICATE_VARIABLES.iter().filter_map(|name| Some((*name, context.variable(name)?)))
    {
        for path in std::env::split_paths(&value) {
            search.grant(&path, Role::Plain, CERTIFICATES);
        }
        search.found.variables.push((name, value));
    }
    for store in PROGRAM_STORES {
        search.grant(Path::new(store), Role::Public, TOOLCHAIN);
    }
    let path = context.variable("PATH").unwrap_or_default();
    for folder in
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).chain([ALTERNATIVES.into()])
    {
        search.program_folder(&folder);
    }
    search.found
}

struct Search<'a> {
    context: Context<'a>,
    home: &'a Path,
    found: Toolchains,
    visited: BTreeSet<PathBuf>,
}

impl Search<'_> {
    fn tool_home(&mut self, tool: &ToolHome) {
        let set = tool.variable.and_then(|name| Some((name, self.context.variable(name)?)));
        self.found.variables.extend(set.clone());
        let folder = set.map(|(_, value)| value.into()).or(tool.default.map(|folder| self.home.join(folder)));
        let Some((folder, resolved)) = folder.and_then(|it| self.look_up(&it).map(|found| (it, found)))
        else {
            return;
        };
        for part in tool.programs {
            self.grant(&folder.join(part), Role::Plain, TOOLCHAIN);
        }
        for part in tool.packages {
            self.grant(&folder.join(part), Role::PackageCache, PACKAGES);
        }
        if resolved.entry.is_folder() && (tool.programs == ALL || is_in_system_folder(&resolved.path)) {
            self.hide_tokens(&resolved.path);
        }
        let names = |folder: PathBuf| {
            self.context.host.list(&folder).into_iter().flatten().map(move |name| folder.join(name))
        };
        let lists = VERSION_LISTS.iter().filter(|(home, _)| tool.default == Some(home));
        let versions: Vec<_> = lists.flat_map(|(_, list)| names(resolved.path.join(list))).collect();
        versions.iter().for_each(|version| self.hide_tokens(version));
    }

    /// Grants a folder on PATH, what its programs need beside it, and what its links lead to.
    fn program_folder(&mut self, folder: &Path) {
        let Some(resolved) = self.look_up(folder).filter(|it| it.entry.is_folder()) else { return };
        if !is_in_system_folder(&resolved.path) && self.grant(folder, Role::Plain, TOOLCHAIN).is_none() {
            return;
        }
        if !self.visited.insert(resolved.path.clone()) {
            return;
        }
        self.surroundings(&resolved.path);
        for entry in self.context.host.list_selected(&resolved.path, is_notable) {
            if is_token_file(&entry) {
                self.hide(entry);
            } else {
                self.linked_program(&entry);
            }
        }
    }

    fn linked_program(&mut self, link: &Path) {
        let is_program = |it: &Resolved| matches!(it.entry, Entry::File { executable: true, .. });
        let Some(program) = self.look_up(link).filter(is_program) else { return };
        // Each link on the way may be in an installation too, as a virtual environment's python is.
        for step in program.links.iter().skip(1).map(|link| &link.path).chain([&program.path]) {
            let modules = step.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
            if let Some(modules) = modules {
                self.grant(modules, Role::Plain, TOOLCHAIN);
            } else if let Some(folder) = step.parent() {
                self.surroundings(folder);
            }
        }
        self.grant(link, Role::Plain, TOOLCHAIN);
    }

    /// Grants the installation that the programs in `folder` belong to.
    fn surroundings(&mut self, folder: &Path) {
        // By convention, each folder in /opt is one package.
        if let Some(package) = folder.ancestors().find(|it| it.parent() == Some(Path::new("/opt")))
            && !self.context.session_could_write(package)
            && self.grant(package, Role::Public, TOOLCHAIN).is_some()
        {
            return self.hide_tokens(package);
        }
        let is_bin = folder.ends_with("bin") || folder.ends_with("sbin");
        let Some(prefix) = folder.parent().filter(|_| is_bin && !is_in_system_folder(folder)) else { return };
        if !self.is_grantable(prefix) || prefix == self.home.join(".local") {
            return;
        }
        let is_marked = || INSTALLATION_MARKS.iter().any(|mark| self.look_up(&prefix.join(mark)).is_some());
        // A Session could plant a mark to be shown the rest of the folder.
        let is_whole = self.is_granted(prefix)
            || (!self.context.session_could_write(prefix)
                && is_marked()
                && self.grant(prefix, Role::Plain, TOOLCHAIN).is_some());
        if is_whole {
            return self.hide_tokens(prefix);
        }
        for part in BESIDE_BIN {
            self.grant(&prefix.join(part), Role::Plain, TOOLCHAIN);
        }
    }

    fn hide_tokens(&mut self, folder: &Path) {
        let listed =
            self.context.host.list_selected(folder, is_notable).into_iter().filter(|it| is_token_file(it));
        for file in listed.chain([folder.join("etc/npmrc")]) {
            self.hide(file);
        }
    }

    fn hide(&mut self, file: PathBuf) {
        let is_file = |it: &Resolved| it.links.is_empty() && matches!(it.entry, Entry::File { .. });
        // The workspace is granted for its own sake, even when it is on PATH.
        if !file.starts_with(&self.context.facts.workspace.root)
            && self.look_up(&file).is_some_and(|it| is_file(&it))
        {
            let rule = Rule::built_in(Access::Deny, Role::Plain, TOKENS);
            self.found.rules.push(Located { path: file, links: Vec::new(), rule });
        }
    }

    fn grant(&mut self, path: &Path, role: Role, purpose: &'static str) -> Option<()> {
        let Resolved { path, links, entry } = self.look_up(path).filter(|it| self.is_grantable(&it.path))?;
        let role = if role == Role::PackageCache && !entry.is_folder() { Role::Plain } else { role };
        self.found.rules.push(Located { path, links, rule: Rule::built_in(Access::Read, role, purpose) });
        Some(())
    }

    fn is_granted(&self, path: &Path) -> bool {
        self.found
            .rules
            .iter()
            .any(|found| found.rule.access == Access::Read && path.starts_with(&found.path))
    }

    /// A PATH that names the home folder or /tmp must not show all of it.
    fn is_grantable(&self, path: &Path) -> bool {
        workspace_objection(path, &[self.home], &self.context.facts.state).is_none() && !is_reserved(path)
    }

    fn look_up(&self, path: &Path) -> Option<Resolved> {
        let resolved = self.context.resolve_trusted(path).ok().filter(|_| path.is_absolute())?;
        matches!(resolved.entry, Entry::Folder { .. } | Entry::File { .. }).then_some(resolved)
    }
}

fn is_token_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| TOKEN_FILES.iter().any(|token| name == *token))
}

/// Token files, and links that may lead out of what is already shown.
fn is_notable(path: &Path, target: Option<&Path>) -> bool {
    let leads_away = |target: &Path| match target.components().count() {
        1 => false,
        _ if target.is_absolute() => !is_in_system_folder(target),
        _ => !is_in_system_folder(path) || target.ancestors().any(|part| part.ends_with("../..")),
    };
    is_token_file(path) || target.is_some_and(leads_away)
}
