# Makes an internet for one test, between this network namespace and another. No packet can leave the two.
#
# Here is 11.0.0.1 and 2a00::1. There is 11.0.0.2, 2a00::2 and 10.0.0.2, which serve the folder $WEB.

export WEB=$OUTSIDE/web SSL_CERT_FILE=$OUTSIDE/server.pem MAIA_NODE_SERVICE=false

make_internet() {
    local -
    set -e
    mkdir "$WEB"
    echo page >"$WEB/page"
    touch "$WEB"/{lookups,requests,counts}
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout "$OUTSIDE/server.key" \
        -out "$SSL_CERT_FILE" -addext 'subjectAltName=DNS:*.example.com,IP:11.0.0.2' 2>/dev/null
    python3 -c 'import socket; socket.sethostname("near")'
    echo 'nameserver 11.0.0.2' >"$OUTSIDE/resolv.conf"
    printf '127.0.0.1 localhost alias.test\n::1 alias6.test\n11.0.0.2 listed.example.com\n10.0.0.1 near\n' >"$OUTSIDE/hosts"
    echo 'hosts: files dns' >"$OUTSIDE/nsswitch.conf"
    for file in resolv.conf hosts nsswitch.conf; do mount --bind "$OUTSIDE/$file" "/etc/$file"; done
    read -r FAR < <(exec unshare --net sh -c 'echo $$; exec sleep 999')
    export FAR
    ip link add near type veth peer far netns "$FAR"
    printf '%s\n' 'link set lo up' 'link set near up' 'address add '{11.0.0.1/24,10.0.0.1/24}' dev near' \
        'address add 2a00::1/64 dev near nodad' | ip -batch -
    printf '%s\n' 'link set lo up' 'link set far up' 'address add '{11.0.0.2/24,10.0.0.2/24}' dev far' \
        'address add 2a00::2/64 dev far nodad' | far ip -batch -
    read -r < <(cd "$WEB" && far python3 "$OUTSIDE/internet.py")
}

far() {
    nsenter --net="/proc/$FAR/ns/net" "$@"
}
