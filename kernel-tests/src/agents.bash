# A scripted model, in a network that has only a loopback. $KEY is the model's, and is made up.

export KEY=canary-key-7f3a9c1e5b MAIA_NODE_SERVICE=false

# model [CERTIFICATE PRIVATE_KEY]: starts one, and sets $port.
# shellcheck disable=SC2120 # tests pass them
model() {
    read -r port < <(exec python3 "$OUTSIDE/model.py" "$KEY" "$OUTSIDE/requests" "$@" 2>/dev/null)
}

# login NAME URL [FLAG...]
login() {
    maia login gateway --name "$1" --base-url "$2" --api-key-stdin --yes "${@:3}" <<<"$KEY" >/dev/null
}

# signed_in claude|codex: a sign-in, made by a stand-in for the vendor's program.
signed_in() {
    mkdir -p ~/.local/bin && ln -s /bin/true ~/.local/bin/"$1"
    PATH=~/.local/bin:$PATH maia login "$1" --yes "${@:2}" >/dev/null
    rm ~/.local/bin/"$1"
}

# gateway [PATH]: a model, as the Connection `work`, which this Project has.
gateway() {
    model && login work "http://127.0.0.1:$port$1" --project .
}

# agent claude|codex|acp [FLAG...]: a real one with the title `a`, which does not retry a request.
agent() {
    local retries=(--config=model_providers.maia.{request,stream}_max_retries=0) own
    case $1 in
    claude) own=(claude-code --env CLAUDE_CODE_MAX_RETRIES=0) ;;
    codex) own=(codex-cli -- "${retries[@]}") ;;
    acp)
        own=(acp -- codex-acp -c 'model_provider="maia"' -c 'sandbox_mode="danger-full-access"' -c 'approval_policy="untrusted"'
            --config=model_providers.maia.{'name="maia"','base_url="http://127.0.0.1:6242/v1"','env_key="OPENAI_API_KEY"'} "${retries[@]}")
        ;;
    esac
    maia session create --title a "${@:2}" --executor "${own[@]}" >/dev/null
}

# puppet [FLAG...]: with the title `a`, unless a flag gives another. In its messages, `update JSON` sends one.
puppet() {
    cp "$OUTSIDE/puppet.py" .
    cat >words <<'END'
update() { echo "{\"method\": \"session/update\", \"params\": {\"update\": $1}}"; }
tell() { update "{\"sessionUpdate\": \"agent_message_chunk\", \"content\": {\"text\": \"$1\"}}"; }
ask() {
    : >>answers
    local known=$(wc -l <answers) options='[{"optionId": "always", "kind": "allow_always"}, {"optionId": "yes", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]'
    echo "{\"id\": 0, \"method\": \"session/request_permission\", \"params\": {\"toolCall\": {\"title\": \"$1\"}, \"options\": $options}}"
    tell "$(head -1 <(tail -n +$((known + 1)) -f answers 2>&- | cat) | grep -o 'yes\|no\|always')"
}
END
    [[ $* == *--title* ]] || set -- --title a "$@"
    maia session create --executor acp --env BASH_ENV=./words "$@" -- python3 puppet.py >/dev/null 2>&1
}

# send TEXT: to `a`, and sets $turn.
send() {
    turn=$(maia session turn send --session a --prompt-stdin <<<"$1")
}

# outcome [TURN]: waits for it, and prints its state and any reason.
outcome() {
    maia session turn wait "${1:-$turn}" &>/dev/null
    field 'turn | [.state, .reason // empty] | join(" ")' session turn show "${1:-$turn}"
}

# say TEXT: prints the reply of `a`.
say() {
    maia session turn send --session a --prompt-stdin --wait <<<"$1"
}

# asked: returns when an approval is waiting, and sets $approval and $digest.
asked() {
    until read -r approval digest < <(field 'items[] | "\(.id) \(.digest)"' session approval list 2>/dev/null); do :; done
    export approval digest
}

# mcp [COMMAND...]: the official SDK's client makes the calls on standard input, and prints each result as a line.
mcp() {
    node "$OUTSIDE/client.mjs" "$@"
}
