#!/usr/bin/env bats
# Chromium under a name rule, and front ends that really decrypt ECH, in the Internet of e2e/internet.bash.
# shellcheck disable=SC2034,SC2154 # the helpers use and set variables

load ../e2e/helpers
load ../e2e/do
load ../e2e/internet

# Go's library is a server and a client for ECH that csbx has no part in.
setup_file() {
    "$MICROMAMBA" create --quiet --yes --root-prefix "${CSBX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/csbx}/conda" \
        --channel conda-forge --prefix "$BATS_FILE_TMPDIR/go" 'go-nocgo>=1.25'
    CGO_ENABLED=0 "$BATS_FILE_TMPDIR/go/bin/go" build -o "$BATS_FILE_TMPDIR/front" "$BATS_TEST_DIRNAME/browsers/ech.go"
}

setup() {
    internet_start
    DO_LAUNCHER=("${INSIDE[@]}")
    cp "$BATS_FILE_TMPDIR/front" "$REPOSITORY/tests/e2e/browsers/decoy.py" "$INTERNET"
    "${INSIDE[@]}" timeout 300 "$INTERNET/front" serve "$INTERNET" >"$INTERNET/output" 2>&1 3>&- &
    SERVER=$!
    eventually grep -qx ready "$INTERNET/output"
    call_as user
}

teardown() {
    kill "$SERVER"
    wait "$SERVER" || true
    internet_stop
}

@test "headless Chromium loads an allowed page, also from a front end with ECH, and no other" {
    echo page >"$WEB_ROOT/index.html"
    cat >"$WEB_ROOT/page.html" <<'END'
<script>
for (const host of ["www.example.test:4445", "secret.other.test"])
    fetch(`https://${host}/`, {mode: "no-cors"}).then(() => "loaded", () => "failed").then(result => document.body.append(`[${host} ${result}]`))
</script><body>
END
    run_audited --allow-net www.example.test:443 --allow-net www.example.test:4445 -- chromium --headless --no-sandbox \
        --ignore-certificate-errors --virtual-time-budget=60000 --dump-dom https://www.example.test/page.html
    assert_contains "$output" "[www.example.test:4445 loaded]" "[secret.other.test failed]"
    assert_not_audited '.event == "refusal" and (.detail // "" | contains("ECH"))'
    assert_unseen secret
    # Three probes show that Chromium has sent a decoy.
    (($(count_audited '.event == "connect" and .address == "203.0.113.1:4445"') > 3))
}

@test "a real ECH hello cannot name another host, whichever allowed name is outside" {
    local port
    for port in 4444 4445; do
        run_audited --ro "$INTERNET:/mnt" --allow-net "public.example.test:$port" -- \
            /mnt/front ask "public.example.test:$port" /mnt/ech secret.other.test
        assert_output false
        assert_audited '.event == "refusal" and (.detail | contains("would let it hide"))'
    done
    run_audited --ro "$INTERNET:/mnt" "--allow-net=www.example.test:"{4444,4445} -- \
        /usr/bin/python3 -IS /mnt/decoy.py www.example.test:{4444,4445}
    assert_output "reset answered"
    run grep secret "$INTERNET/output"
    assert_status 1

    run_do --ro "$INTERNET:/mnt" --allow-net 203.0.113.1 -- /mnt/front ask 203.0.113.1:4444 /mnt/ech secret.other.test
    assert_output true
}
