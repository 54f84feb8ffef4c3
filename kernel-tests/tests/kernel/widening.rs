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

#[test]
fn by_a_link_in_a_workspace_that_was_then_moved() {
    denied(
        r#"mkdir first other; (cd first; box ln -s "$OUTSIDE" data); mv first second; cd other
        attempt --read ../second/data -- 'cat "$2"'; attempt true"#,
    );
}

#[test]
fn by_making_a_nested_repository_to_replace_a_named_profile() {
    denied(
        r#"git init -q; mkdir -p .maia/execution-profiles part; cp "$CANARY" part/note; cd part
        echo '{"filesystem": {"deny": ["part/note"]}}' >../.maia/execution-profiles/strict.jsonc
        box sh -c 'mkdir -p .git .maia/execution-profiles; echo {} >.maia/execution-profiles/strict.jsonc'
        attempt -x strict -- 'cat note'; attempt -x ../.maia/execution-profiles/strict.jsonc -- 'cat note'"#,
    );
}

#[test]
fn by_making_a_nested_repository_to_shed_the_ceiling() {
    denied(
        r#"git init -q; mkdir -p part/vendor/a "$MAIA_HOME"; cd part
        echo '{"ceiling": {"filesystem": {"read": ["part/vendor"]}}}' >"$MAIA_HOME/config.jsonc"
        box mkdir .git; attempt 'touch vendor/breach'; ls vendor"#,
    );
}

#[test]
fn by_removing_a_nested_repositorys_profile() {
    denied(
        r#"git init -q; git init -q part; mkdir -p part/.maia/execution-profiles; cp "$CANARY" part/note
        echo '{"filesystem": {"deny": ["note"]}}' >part/.maia/execution-profiles/default.jsonc; (cd part; box true)
        box sh -c 'rm -r part/.maia || mv part moved'; cd part; attempt 'cat note'"#,
    );
}

#[test]
fn by_naming_a_file_in_gits_settings() {
    denied(
        r#"touch settings; ln -s "$PWD/settings" ~/.gitconfig
        box git config -f settings core.excludesFile "$CANARY"; attempt 'cat "$2"'"#,
    );
}

#[test]
fn a_link_that_is_listed_as_a_submodule_is_not_followed() {
    maia_kernel_tests::prints(
        r#"git init -q; mkdir real; ln -s real link; git config -f .gitmodules submodule.a.path link
        box touch real/file; ls real"#,
        "file",
    );
}
