//! Real clients fetch over TLS and SSH with no proxy variable, from the test's own servers.

use maia_kernel_tests::{Confinement, User, World, with_internet};

/// With the invoker's own toolchains.
fn fetches(servers: &str, script: &str, expected: &str) {
    let world = World::new(User::Invoker, Confinement::Maia);
    let own = |name| std::env::var(name).unwrap_or_default();
    let rustup = std::env::var("RUSTUP_HOME").unwrap_or(own("HOME") + "/.rustup");
    let script = format!("export PATH=$PATH:'{}' RUSTUP_HOME='{rustup}'\n{script}", own("PATH"));
    world.assert_prints(&with_internet(&world, servers, &script), expected);
}

const REPOSITORY: &str = r#"git init -q $WEB/repository; (cd $WEB/repository; echo cloned >file; git add file
    git -c user.name=Test -c user.email=test@example.com commit -qm one; git update-server-info)"#;

#[test]
fn git_over_https() {
    fetches(
        REPOSITORY,
        r#"GIT_SSL_CAINFO=$SSL_CERT_FILE box --net git.example.com -- git clone -q https://git.example.com/repository/.git copy; cat copy/file"#,
        "cloned",
    );
}

#[test]
fn git_over_ssh() {
    let servers = format!(
        r#"{REPOSITORY}; for key in key $OUTSIDE/host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        ((EUID)) || {{ mount -t tmpfs run /run; mkdir /run/sshd; }}
        far /usr/sbin/sshd -D -f /dev/null -h $OUTSIDE/host -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no -o PidFile=none &
        eventually bash -c ': </dev/tcp/11.0.0.2/22'"#
    );
    fetches(
        &servers,
        r#"clone() { box "$@" -- git -c core.sshCommand='ssh -F none -i key -o StrictHostKeyChecking=no' clone -q $(id -un)@git.example.com:$WEB/repository copy; }
        clone --net git.example.com; denials; clone $(field 'items[0].flag' why); cat copy/file"#,
        "no_rule git.example.com:22 1 --net git.example.com:22\ncloned",
    );
}

#[test]
fn npm_and_nodes_fetch() {
    fetches(
        r#"mkdir $WEB/package; echo '{"name": "left", "version": "1.0.0"}' >$WEB/package/package.json; echo 'console.log("installed")' >$WEB/package/index.js
        tar -C $WEB -czf $WEB/left.tgz package
        echo '{"name": "left", "versions": {"1.0.0": {"name": "left", "version": "1.0.0", "dist": {"tarball": "https://files.example.com/left.tgz"}}}}' >$WEB/left"#,
        r#"export NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE; echo {} >package.json
        install() { box "$@" -- npm install --globalconfig /dev/null --registry https://npm.example.com --no-audit --no-update-notifier --fetch-retries 0 left@1 >&2; }
        install --net npm.example.com; denials; install --net '*.example.com'
        box --net a.example.com -- node -e 'require("left"); fetch("https://a.example.com/page").then(it => it.text()).then(console.log)'"#,
        "no_rule files.example.com 1 --net files.example.com\ninstalled\npage",
    );
}

#[test]
fn pip() {
    fetches(
        r#"mkdir -p $WEB/simple/left $OUTSIDE/left-1.dist-info; (cd $OUTSIDE; echo 'print("installed")' >left.py; cd left-1.dist-info; touch RECORD
        printf 'Metadata-Version: 2.1\nName: left\nVersion: 1\n' >METADATA; printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
        cd ..; python3 -m zipfile -c $WEB/simple/left/left-1-py3-none-any.whl left.py left-1.dist-info)"#,
        r#"PIP_CERT=$SSL_CERT_FILE box --net pip.example.com -- sh -c 'python3 -m venv own; PIP_CONFIG_FILE=/dev/null own/bin/pip -q --disable-pip-version-check \
            install --index-url https://pip.example.com/simple/ left; own/bin/python -c "import left"'"#,
        "installed",
    );
}

#[test]
fn cargo() {
    fetches(
        r#"(cd $WEB; mkdir -p le/ft left-1.0.0/src; printf '[package]\nname = "left"\nversion = "1.0.0"\n' >left-1.0.0/Cargo.toml; touch left-1.0.0/src/lib.rs
        tar -czf left.crate left-1.0.0; echo '{"dl": "https://crates.example.com/{crate}.crate"}' >config.json
        echo '{"name": "left", "vers": "1.0.0", "deps": [], "features": {}, "yanked": false, "cksum": "'$(sha256sum <left.crate | cut -c-64)'"}' >le/ft/left)"#,
        r#"mkdir src; touch src/lib.rs; printf '[package]\nname = "user"\n[dependencies]\nleft = { version = "1", registry = "own" }\n' >Cargo.toml
        CARGO_HTTP_CAINFO=$SSL_CERT_FILE box --net crates.example.com --env CARGO_REGISTRIES_OWN_INDEX=sparse+https://crates.example.com/ -- cargo fetch 2>&1 | grep -o 'Downloaded left'"#,
        "Downloaded left",
    );
}
