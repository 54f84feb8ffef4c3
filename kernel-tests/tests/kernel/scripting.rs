//! The conventions that every command keeps.

use maia_kernel_tests::prints;

#[test]
fn a_reference_is_an_id_a_prefix_a_title_or_last() {
    prints(
        r#"refusal session show last; one=$(maia session create --title twin -- true); two=$(maia session create --title twin -- true)
        is() { [ "$(field session.id session show "$1")" = "$2" ] && echo yes; }
        is $one $one; is ${one:0:20} $one; is ${one:8:12} $one; is last $two
        maia --json session show twin 2>&1 | jq -r '.error.ids | join(" ")' | grep -cx "$two $one"; refusal session show twin
        maia session wait $two >/dev/null; maia session archive $two >/dev/null; is twin $one
        maia session rename $two $one >/dev/null; is $one $one; refusal session show '%'; refusal session show ''"#,
        "not_found 66\nyes\nyes\nyes\nyes\n1\nambiguous_reference 64\nyes\nyes\nnot_found 66\nnot_found 66",
    );
}

#[test]
fn pages_cover_a_list_once_while_it_grows() {
    prints(
        r#"for n in 1 2 3 4 5; do maia session create --title $n -- true >/dev/null; done; after=()
        while maia --json ps --limit 2 "${after[@]}" >page; jq -r '.result.items | map(.title) | join(" ")' page; next=$(jq -er .result.nextCursor page)
        do after=(--after $next); maia session create --title new -- true >/dev/null; done
        refusal ps --after junk; refusal ps --limit 0; refusal receipt list --limit 1001; field nextCursor policy list --limit 1"#,
        "5 4\n3 2\n1\ninvalid_input 64\ninvalid_input 64\ninvalid_input 64\n1",
    );
}

#[test]
fn a_command_id_acts_once() {
    prints(
        r#"create() { maia --json session create --command-id job -- sh -c 'echo ran >>runs'; }
        for n in 1 2 3 4 5 6; do create >answer$n & done; wait; maia session wait last >/dev/null; maia node restart >/dev/null
        create | cat - answer* | uniq | wc -l; cat runs; field 'items | length' receipt list --target last
        refusal session create --command-id job -- true; refusal session stop last --command-id job; field receipt.outcome receipt show job
        refusal session create --command-id later --read new -- true; mkdir new; field receipt.outcome session create --command-id later --read new -- true
        begin 'echo up; sleep 99'; maia session stop $id --command-id halt >/dev/null; maia session resume $id >/dev/null
        maia session stop $id --command-id halt >/dev/null; field session.state session show $id
        maia node stop --command-id down; maia node start >/dev/null; maia node stop --command-id down >/dev/null; field running node status"#,
        "1\nran\n1\ncommand_conflict 64\ncommand_conflict 64\nok\npolicy_invalid 64\nok\nrunning\n\
         Stopped the Node; Sessions still running: 1\ntrue",
    );
}

#[test]
fn a_stale_revision_changes_nothing() {
    prints(
        r#"begin 'echo up; sleep 99'; seen=$(field session.revision session show $id)
        field session.title session rename $id new --expected-revision $seen
        for verb in stop start resume archive 'rename --title newer'; do refusal session $verb $id --expected-revision $seen; done | uniq
        field 'session | .title + " " + .state' session show $id; refusal project register --name other --expected-revision 7"#,
        "new\nstale_revision 75\nnew running\nstale_revision 75",
    );
}

#[test]
fn wait_gives_up_at_its_timeout() {
    prints(
        "begin 'echo up; sleep 99'; refusal session wait $id --timeout 50ms; field session.state session wait $id --until running",
        "timed_out 74\nrunning",
    );
}

#[test]
fn a_preview_confirms_only_its_own_input_and_only_once() {
    prints(
        r#"place=(hold place --this-node --reason); count() { field 'items | length' hold list; }
        refusal "${place[@]}" why; maia --json "${place[@]}" why --dry-run >preview; count
        refusal "${place[@]}" other --confirm-stdin <preview; refusal hold release --confirm-stdin <preview
        jq -c '.result.input.stop = true' preview | refusal hold place --confirm-stdin; refusal hold place --confirm-stdin </dev/null
        MAIA_HOME=$OUTSIDE/other refusal hold place --confirm-stdin <preview; MAIA_HOME=$OUTSIDE/other maia node stop >/dev/null; count
        maia --json "${place[@]}" why --dry-run >preview; maia "${place[@]}" why --confirm-stdin <preview >/dev/null
        maia hold place --confirm-stdin <preview >/dev/null; count
        maia --json hold release last --dry-run >preview; maia "${place[@]}" newer --yes >/dev/null; refusal hold release --confirm-stdin <preview"#,
        "confirmation_required 64\n0\ninvalid_input 64\ninvalid_input 64\ninvalid_input 64\ninvalid_input 64\n\
         invalid_input 64\n0\n1\nstale_preview 75",
    );
}

#[test]
fn a_preview_expires() {
    // The test signs the preview again with the Node's own key, for a moment that has passed and for one to come.
    prints(
        r#"redate() { maia --json hold place --this-node --reason why --dry-run | python3 -c '
import hashlib, hmac, json, sys, time
reply = json.load(sys.stdin); preview = reply["result"]
digest = hashlib.sha256(json.dumps(["hold.place", {key: preview["input"][key] for key in ("project", "connection", "thisNode", "reason", "stop")}, None], separators=(",", ":")).encode()).hexdigest()
expiry, effects, _ = preview["confirmation"].split("."); assert int(expiry) <= time.time() * 1000 + 30_000
claims = f"{int(expiry) + int(sys.argv[2])}.{effects}"
preview["confirmation"] = claims + "." + hmac.new(bytes.fromhex(sys.argv[1]), (digest + claims).encode(), "sha256").hexdigest()
print(json.dumps(reply))' "$(sql 'SELECT hex(secret) FROM node')" $1; }
        maia node start >/dev/null; redate -30001 | refusal hold place --confirm-stdin; redate 1 | field receipt.outcome hold place --confirm-stdin"#,
        "stale_preview 75\nok",
    );
}

#[test]
fn at_a_terminal_maia_asks() {
    prints(
        r#"answer() { python3 -c '
import os, pty, sys
pid, terminal = pty.fork()
pid or os.execvp("maia", ["maia", "hold", "place", "--this-node", "--reason", "why", *sys.argv[2:]])
shown = b""
try:
    while b"[y/N]" not in shown: shown += os.read(terminal, 999)
    os.write(terminal, sys.argv[1].encode() + b"\n")
except OSError: pass
print(b"Refuse new work" in shown, os.waitstatus_to_exitcode(os.wait()[1]))' "$@"; field 'items | length' hold list; }
        answer ''; answer y --no-input; answer y"#,
        "True 77\n0\nFalse 64\n0\nTrue 0\n1",
    );
}

#[test]
fn every_command_has_a_schema_and_its_result_fits_it() {
    maia_kernel_tests::with_model(
        r#"repository; echo results >.gitignore; git init -q --bare $OUTSIDE/r; git remote add r $OUTSIDE/r
        mkdir -p .maia/execution-profiles; echo '{"environment": {"pass": ["X"]}}' >.maia/execution-profiles/p.jsonc
        field 'commands[].name' help | while read -r name; do maia --json $name --schema; done >schemas; [ -e "$MAIA_HOME" ] || echo no Node
        each() { while read -r command; do maia --json $command </dev/null; done >>results; }
        maia --json login gateway --name g --base-url https://example.com --api-key-stdin --yes <<<"$KEY" >results
        puppet; for decision in approve deny; do send 'ask it'; asked; each <<END
session turn send --session a true
session turn cancel --session a
session turn queue a
session approval list
session approval show $approval
session approval $decision $approval --yes
session turn wait $turn
END
        done; send 'ask it'; asked; each <<'END'
session turn interrupt --session a
session turn show --session a
session transcript a
session stop a
connection grant set g --yes
connection grant list
connection capacity set g --max-sessions 2 --yes
connection disable g --yes
connection enable g --yes
connection list
connection show g
connection remove g --yes
project guard set --max-depth 2 --yes
project guard show
skill
terminal create --title t -- cat
terminal list
terminal input write t --text x
terminal wait t --match x
terminal read t
terminal resize t --columns 90
terminal signal t WINCH
terminal close t
routine create --name r --cron @yearly --yes -- true
routine run r --yes
routine wait r
routine list
routine show r
routine pause r
routine resume r
routine disable r --yes
session create --label a=b -- sleep 99
session show last
session audit last
session logs last
session pause last
session unpause last
session update last --processes 99
session grant last --net a.test --remember --yes
session revoke last --net a.test --yes
session denials last
session observe
node resources
node metrics
top
session stop last
session start last
session resume last
session rename last name
session stop last
session wait last
session archive last
session create --base HEAD -- touch new
session wait last
session diff last
session undo last --yes
session undo last --yes
session archive last
session push last --yes
ps --all
policy admit p --yes
policy list
policy show
policy init
policy check p
policy schema
policy explain read x
policy suggest read ../outside
hold place --project . --reason why --yes
project register
project list
project show
project grant list
project grant revoke last --yes
hold list
hold release last --yes
receipt list
receipt show last
receipt verify
events read
node start
node status
node check
node restart
doctor
verify
node stop
completion zsh
package ../staging
version
help
END
        python3 -c '
import json, jsonschema
schemas, results = ([json.loads(line)["result"] for line in open(name)] for name in ("schemas", "results"))
schemas = {it["method"]: it for it in schemas}
for schema in schemas.values(): jsonschema.Draft202012Validator.check_schema(schema["input"])
for result in results: jsonschema.validate(result, schemas[result["command"]]["output"])
print(sorted(set(schemas) - {it["command"] for it in results}))'; box echo --schema; maia exec echo --schema"#,
        "no Node\n['exec', 'login.claude', 'login.codex', 'mcp', 'node.install', 'node.uninstall', 'session.approval.answer', 'session.exec', 'terminal.attach']\n--schema\n--schema",
    );
}

#[test]
fn a_long_wait_shows_progress_at_a_terminal_and_erases_it() {
    maia_kernel_tests::with_windows(
        r#"mkfifo go; begin --title a -- 'echo up; read <go'; window w 80 9; press w 'maia session wait a; echo status $?' Enter
        eventually shows w 'session wait: [0-9]'; script -qec 'maia --json session wait a --timeout 1500ms' /dev/null | grep -c 'maia: '
        echo >go; eventually shows w 'status 0'; shows w 'wait: ' || echo erased"#,
        "0\nerased",
    );
}

#[test]
fn a_launch_shows_progress_wherever_it_is_held_up() {
    maia_kernel_tests::with_windows(
        r#"repository; mkdir -p $MAIA_HOME/run; mkfifo go; window w 99 9; exec 5>$MAIA_HOME/run/start.lock; flock 5
        press w "maia exec --snapshot -- sh -c 'echo u\p; read x <go'; echo status \$?" Enter; eventually shows w 'starting the Node: '; flock -u 5
        eventually shows w ^up; node=$(node_pid); kill -STOP $node; echo >go; eventually shows w 'looking over its work: '
        kill -CONT $node; eventually shows w ^status; kill -STOP $node; press w 'maia exec -- true' Enter; eventually shows w 'preparing the sandbox: '
        press w C-c; eventually shows w '^outer>$'; kill -CONT $node; shows w 'maia: .*: [0-9]*s' || echo erased"#,
        "erased",
    );
}

#[test]
fn help_has_an_example_and_bash_completes() {
    prints(
        r#"for words in 'session stop --help' 'help session stop'; do maia $words | tail -1; done
        . <(maia completion bash); COMP_WORDS=(maia session turn int) COMP_CWORD=3; _maia maia int turn; echo $COMPREPLY"#,
        "Example: maia session stop server --grace 30s\nExample: maia session stop server --grace 30s\ninterrupt",
    );
}
