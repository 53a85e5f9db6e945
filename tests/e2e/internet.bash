# A small Internet in a network namespace that has only its loopback, so that nothing can leave it. Load it after
# helpers. internet/serve.py lists the names, addresses and ports.
# shellcheck disable=SC2034 # the tests use these variables

# Call from setup, and internet_stop from teardown. Sets:
#   INSIDE       a command prefix that runs a command as on a host of that Internet; it suits DO_LAUNCHER
#   WEB_ROOT     the folder that HTTP and HTTPS serve, with index.html for a folder
#   CERTIFICATE  the one certificate of all its names, for clients to trust
#   SEEN         a file with a line for each query, request and datagram that a server has seen
#   INTERNET     the folder of those, and of the `resolv.conf` and `hosts` that INSIDE puts into /etc
#   INTERNET_NAMESPACE  the namespace's path
internet_start() {
    INTERNET=$BATS_TEST_TMPDIR/internet
    WEB_ROOT=$INTERNET/web CERTIFICATE=$INTERNET/certificate.pem SEEN=$INTERNET/seen
    mkdir -p "$WEB_ROOT"
    echo hello >"$WEB_ROOT/hello"
    echo "nameserver 203.0.113.53" >"$INTERNET/resolv.conf"
    echo "127.0.0.1 localhost" >"$INTERNET/hosts"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -out "$CERTIFICATE" \
        -addext 'subjectAltName=DNS:*.example.test,DNS:*.other.test' -keyout "$INTERNET/key.pem" 2>/dev/null

    coproc SERVERS { exec unshare --net python3 -B "$REPOSITORY/tests/e2e/internet/serve.py" "$INTERNET" 3>&-; }
    read -r -t 30 <&"${SERVERS[0]}"
    INTERNET_NAMESPACE=/proc/$SERVERS_PID/ns/net
    # shellcheck disable=SC2016 # for the inner shell
    INSIDE=(nsenter --net="$INTERNET_NAMESPACE" unshare --mount sh -ec
        'mount --bind "$0/resolv.conf" /etc/resolv.conf; mount --bind "$0/hosts" /etc/hosts; exec "$@"' "$INTERNET")
}

internet_stop() {
    local servers=${SERVERS_PID:-}
    [[ -n $servers ]] || return 0
    echo >&"${SERVERS[1]}"
    wait "$servers"
}

# assert_seen LINE...
assert_seen() {
    local line
    for line; do
        grep -qxF -- "$line" "$SEEN" || fail "no server saw: $line" "they saw:" "$(tail -n 30 "$SEEN")" || return
    done
}

# assert_unseen PATTERN
assert_unseen() {
    ! grep -iE -- "$1" "$SEEN" || fail "a server saw that, which it should not have"
}
