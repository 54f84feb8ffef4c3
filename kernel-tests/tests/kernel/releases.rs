//! What a release has stored, every later one opens whole.
//!
//! An archive in `kernel-tests/stores` holds a home, `questions`, which are commands, and the `answers` that they got.

use maia_kernel_tests::{Confinement, User, World, beside_model};

const ASK: &str = r#"export MAIA_NODE_EVENT_RETENTION=36500d
    ask() { while read -r question; do maia --json $question </dev/null; done <questions; }
"#;

/// A later version may add fields.
const COMPARE: &str = r#"python3 -c '
import json
def compare(old, new, place):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old: compare(old[key], new.get(key, "absent"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        for pair in zip(old, new): compare(*pair, place)
    elif old != new: print(place, old, new)
old, new = ([json.loads(line)["result"] for line in open(name)] for name in ("answers", "later"))
for pair in zip(old, new, strict=True): compare(*pair, pair[0]["command"])
print(len(old) > 30)'"#;

#[test]
fn the_store_of_each_release_opens_whole() {
    let stores = Vec::from_iter(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/stores")).unwrap());
    assert!(!stores.is_empty());
    for store in stores {
        let script = format!(
            r#"{ASK}tar --no-same-owner -xzf {:?}; mv maia $MAIA_HOME; ask >later; {COMPARE}
            box echo launched; field valid receipt verify; sql 'PRAGMA integrity_check'"#,
            store.unwrap().path()
        );
        World::new(User::Invoker, Confinement::Maia).assert_prints(&script, "True\nlaunched\ntrue\nok");
    }
}

#[test]
#[ignore = "it is for a release: run kernel-tests/guest/keep-store"]
fn keep_a_store() {
    let script = r#"set -e; repository; gateway; mkdir -p .maia/execution-profiles
        echo '{"environment": {"pass": ["X"]}}' >.maia/execution-profiles/p.jsonc; git add .; git commit -qm profile
        {
            maia policy admit p --yes; maia project guard set --max-depth 2 --yes; box -x p -- true
            maia session create --title 'naïve' --label team=web --memory 200M -- sh -c 'printf "out\n\377\n"; curl -s example.com; exit 3'; ending last
            maia session grant last --net api.example.com --remember --yes
            maia session create --title branch --base main -- touch new; ending last; maia session archive last
            begin --title halted -- 'echo up; sleep 999'; maia session stop halted; maia session create -- absent || true
            maia terminal create --title t -- cat; maia terminal close t
            puppet --connection work; send 'ask it'; asked; maia session approval approve $approval --yes; outcome; maia session stop a
            routine --gate 'echo go' -- true; fire; maia routine pause r
            maia hold place --this-node --reason over --yes; maia hold release last --yes; maia hold place --project . --reason freeze --yes
        } >&2
        project=$(field project.id project show); cd $OUTSIDE
        {
            printf '%s\n' 'ps --all' 'project list' "project "{show,'guard show'}" $project" 'project grant list --all' 'hold list --all' \
                'connection '{list,'grant list'} 'session approval list --all' "session turn show $turn --include-content" \
                'routine list --all' 'receipt '{'list --limit 1000',verify} 'session transcript a'
            field 'items[] | "routine show \(.id)"' routine list --all
            field 'items[] | "session \("show", "denials") \(.id)", (select(.mode == "background" and .terminal == null) | "session logs \(.id)")' ps --all
        } >questions
        maia node stop >&2; tar -cf kept --exclude run --exclude workspaces -C .. maia
        echo events read --limit $(sql 'SELECT count(*) FROM events') >>questions; ask >answers
        tar -rf kept questions answers; gzip -9 <kept | base64 | sed 's/^/kept /'"#;
    let mut world = World::new(User::Invoker, Confinement::Maia);
    world.patience *= 5;
    let ran = world.run(&beside_model(&world, &format!("{ASK}{script}")));
    assert!(ran.stdout.starts_with("kept "), "{ran:#?}");
    println!("\n{}", ran.stdout);
}
