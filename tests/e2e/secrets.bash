# For tests of --secret and --allow-http; load it after helpers, do and internet. It adds the servers of
# secrets/api.py to that Internet, and gives the caller the secret TOKEN and their authority.
# shellcheck disable=SC2034 # the tests use these variables

API=api.example.test:8443

# Call from setup, and api_stop from teardown.
api_start() {
    internet_start
    export TOKEN=tok-$RANDOM/$RANDOM+real-value-$RANDOM
    export SSL_CERT_FILE=$INTERNET/authority.pem
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
    openssl req -x509 "${key[@]}" -subj /CN=authority -addext keyUsage=critical,keyCertSign \
        -out "$SSL_CERT_FILE" -keyout "$BATS_TEST_TMPDIR/authority.key" 2>/dev/null
    openssl req -x509 "${key[@]}" -subj /CN=api -CA "$SSL_CERT_FILE" -CAkey "$BATS_TEST_TMPDIR/authority.key" \
        -addext basicConstraints=CA:FALSE -addext 'subjectAltName=DNS:*.example.test,DNS:localhost,IP:203.0.113.2' \
        -out "$INTERNET/api.pem" -keyout "$BATS_TEST_TMPDIR/api.key" 2>/dev/null
    cp "$REPOSITORY/tests/e2e/secrets/guest.py" "$INTERNET"
    nsenter --net="$INTERNET_NAMESPACE" python3 -B "$REPOSITORY/tests/e2e/secrets/api.py" "$INTERNET" \
        "$BATS_TEST_TMPDIR/api.key" </dev/null 3>&- &
    API_PID=$!
    eventually grep -qx 'api ready' "$SEEN"
    DO_LAUNCHER=("${INSIDE[@]}")
    SECRET=(--secret "TOKEN@$API" --allow-net "$API")
    # The Internet's folder is not shown whole, since `seen` has the value.
    FILES=(--ro "$INTERNET/guest.py:/mnt/guest.py" --ro "$SSL_CERT_FILE:/mnt/authority.pem")
}

api_stop() {
    [[ -z ${API_PID:-} ]] || { kill "$API_PID" && wait "$API_PID"; } || true
    internet_stop
}

# run_shell SCRIPT [OPTION...]: `get` is a quiet curl that sends the secret, and prints its status if it fails.
run_shell() {
    # shellcheck disable=SC2016 # for the guest's shell
    run_audited "${FILES[@]}" "${@:2}" -- sh -c "API=$API"'
        get() { curl -s --max-time 60 -H "Authorization: Bearer $TOKEN" "$@" || echo "curl $?"; }; '"$1"
}

# run_guest FUNCTION [OPTION...]: a function of guest.py.
run_guest() {
    run_audited "${FILES[@]}" "${@:2}" -- /usr/bin/python3 -IS /mnt/guest.py "$1"
}

# assert_sent_to HOST:PORT...: exactly these servers have been sent the value.
assert_sent_to() {
    assert_equal "$(grep -F -- "$TOKEN" "$SEEN" | cut -d' ' -f2 | sort -u | xargs)" "$*"
}

# Makes repository.git, which the servers let the secret's holder clone and push to.
make_repository() {
    git init --quiet --bare --initial-branch=main "$INTERNET/repository.git"
}
