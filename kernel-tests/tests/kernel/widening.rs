//! Nothing that a Session writes or deletes widens a later Session's grants.

use maia_kernel_tests::denied;

#[test]
fn by_a_link_in_place_of_a_granted_path() {
    denied(r#"box ln -s "$OUTSIDE" data; attempt --read data -- 'cat data/canary'; attempt true"#);
}

#[test]
fn by_a_link_on_path() {
    denied(
        r#"box sh -c 'mkdir tools; ln -s "$0" tools/bin' "$OUTSIDE"; PATH=$PATH:$PWD/tools/bin; attempt 'cat "$2"'"#,
    );
}

#[test]
fn by_a_link_in_the_private_home() {
    denied(r#"box ln -s "$OUTSIDE" ~/.rustup; attempt 'cat ~/.rustup/canary'"#);
}

#[test]
fn by_a_git_pointer() {
    denied(
        r#"git init -q "$OUTSIDE/other"; cp "$CANARY" "$OUTSIDE/other/.git/note"
        box sh -c 'echo "gitdir: $0/other/.git" >.git' "$OUTSIDE"; attempt 'cat "$1/other/.git/note"'"#,
    );
}

#[test]
fn by_making_a_repository_around_a_workspace() {
    denied(r#"cp "$CANARY" note; mkdir part; box git init -q; cd part; attempt 'cat ../note'"#);
}

#[test]
fn by_removing_a_nested_repository() {
    denied(
        r#"git init -q; git init -q part; cp "$CANARY" note; (cd part; box true)
        box rm -rf part/.git; cd part; attempt 'cat ../note'"#,
    );
}

#[test]
fn by_removing_or_editing_the_repositorys_profile() {
    denied(
        r#"mkdir -p .maia/execution-profiles; cp "$CANARY" note; export file=.maia/execution-profiles/default.jsonc
        echo '{"filesystem": {"deny": ["note"]}}' >$file
        attempt --env file -- 'echo {} >$file || rm $file || mv .maia gone'; attempt 'cat note'"#,
    );
}

#[test]
fn by_writing_a_profile() {
    denied(
        r#"box sh -c 'mkdir -p .maia/execution-profiles
            echo "{\"filesystem\": {\"read\": [\"$0\"]}}" >.maia/execution-profiles/default.jsonc' "$OUTSIDE"
        attempt 'cat "$2"'; rm -r .maia; attempt true"#,
    );
}

#[test]
fn by_making_a_nested_repository_to_shed_a_profile() {
    denied(
        r#"git init -q; mkdir -p .maia/execution-profiles part; cp "$CANARY" part/note
        echo '{"filesystem": {"deny": ["part/note"]}}' >.maia/execution-profiles/default.jsonc
        box git init -q part; cd part; attempt 'cat note'"#,
    );
}
