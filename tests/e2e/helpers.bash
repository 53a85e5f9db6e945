# Shared by the end-to-end tests. Each test has one bundle, $BUNDLE, and a state folder, $STATE, of its own.
# The root of the Debian bundle is shared and must stay read-only.
# shellcheck disable=SC2034 # the tests use these variables

bats_require_minimum_version 1.5.0 2>/dev/null || true

REPOSITORY=$(realpath "$BATS_TEST_DIRNAME/../..")
export CSBX=${CSBX:-$REPOSITORY/build/csbx}
BUNDLE=${BATS_TEST_TMPDIR:-}/bundle
STATE=${BATS_TEST_TMPDIR:-}/state

# Each item is a list of global flags.
MODES=("--platform=seccomp" "--platform=ptrace" "--platform=seccomp --strict" "--platform=ptrace --strict")

# Global flags for a whole run, as in `make test CSBX_FLAGS=--fast-path=off`. A test's own come later, and win.
read -ra EXTRA_FLAGS <<<"${CSBX_FLAGS:-}"

# The limit on time is there so that a hang fails one test instead of stopping the suite.
TIME_LIMIT=(timeout --foreground --kill-after=5 120)

# A command that `csbx` runs under, such as (unshare --mount).
LAUNCHER=()

csbx() {
    "${TIME_LIMIT[@]}" "${LAUNCHER[@]}" "$CSBX" --root "$STATE" "${EXTRA_FLAGS[@]}" "$@"
}

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# Making bundles

# configure [JQ-OPTION...] FILTER: edits config.json.
configure() {
    jq "$@" <"$BUNDLE/config.json" >"$BUNDLE/config.new"
    mv "$BUNDLE/config.new" "$BUNDLE/config.json"
}

# set_command PROGRAM [ARGUMENT...]
set_command() {
    # The "+" keeps jq from taking an argument for an option of its own.
    configure '.process.args = ($ARGS.positional | map(.[1:]))' --args "${@/#/+}"
}

# add_mount TYPE SOURCE DESTINATION [OPTION...]
add_mount() {
    configure --arg type "$1" --arg source "$2" --arg destination "$3" --arg options "${*:4}" \
        '.mounts += [{$type, $source, $destination, options: ($options | split(" "))}]'
}

# grant NAME...: gives the process these capabilities and no others; NAME is without "CAP_".
grant() {
    configure --arg names "$*" '($names | split(" ") | map("CAP_" + .)) as $set
        | .process.capabilities = {bounding: $set, effective: $set, permitted: $set}'
}

grant_docker_capabilities() {
    grant AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID \
        SETPCAP SETUID SYS_CHROOT
}

# busybox_bundle [COMMAND...]: the stock config, without a terminal and with a tmpfs on /tmp.
busybox_bundle() {
    "$REPOSITORY/rootfs-tools/busybox-bundle" "$BUNDLE" "$@"
}

# debian_bundle [COMMAND...]: the same on the Debian root, working in /tmp with Docker's capabilities. The
# folder that has the name of the test's file, if there is one, is on /mnt.
debian_bundle() {
    DEBIAN_ROOT=$("$REPOSITORY/rootfs-tools/debian-rootfs")
    busybox_bundle "$@"
    configure --arg root "$DEBIAN_ROOT" \
        '.root.path = $root | .process.cwd = "/tmp" | .process.env += ["HOME=/tmp", "LANG=C.UTF-8"]'
    grant_docker_capabilities
    local fixtures=${BATS_TEST_FILENAME%.bats}
    [[ ! -d $fixtures ]] || add_mount bind "$fixtures" /mnt bind ro
}

# Makes $DATA, a folder of the host's to bind, whose `file` holds "from-host".
make_data_folder() {
    DATA=$BUNDLE/data
    mkdir "$DATA"
    echo from-host >"$DATA/file"
}

# Running them

# run_bundle [GLOBAL-FLAG...]: sets status, output and stderr, as bats's `run` does.
run_bundle() {
    run --separate-stderr csbx "$@" run "$BUNDLE" </dev/null
}

# run_script TEXT [GLOBAL-FLAG...]: the same, for a shell script.
run_script() {
    set_command sh -c "$1"
    run_bundle "${@:2}"
}

run_bundle_under_runc() {
    run --separate-stderr "${TIME_LIMIT[@]}" runc --root "$STATE-runc" run --bundle "$BUNDLE" "csbx-test-$$" </dev/null
}

# start_bundle [GLOBAL-FLAG...]: runs it in the background until it prints "ready". $CSBX_PID is csbx itself,
# and its output goes to $BUNDLE/output. A file that uses this calls stop_bundle in its teardown.
start_bundle() {
    # Here, or the "ready" of an earlier run could be read before the new one has replaced it.
    : >"$BUNDLE/output"
    # A shell starts background commands with SIGINT and SIGQUIT ignored. Descriptor 3 is bats's own.
    env --default-signal "$CSBX" --root "$STATE" "${EXTRA_FLAGS[@]}" "$@" run "$BUNDLE" \
        </dev/null >"$BUNDLE/output" 2>&1 3>&- &
    CSBX_PID=$!
    eventually grep -qx ready "$BUNDLE/output"
}

# wait_for_bundle [OUTPUT-FILE]: sets status and output once $CSBX_PID has ended.
wait_for_bundle() {
    eventually has_ended "$CSBX_PID"
    status=0
    wait "$CSBX_PID" || status=$?
    CSBX_PID=
    output=$(<"${1:-$BUNDLE/output}")
}

stop_bundle() {
    [[ -n ${CSBX_PID:-} ]] || return 0
    # shellcheck disable=SC2046 # a word for each child
    kill -KILL $(pgrep -P "$CSBX_PID") "$CSBX_PID" 2>/dev/null || true
    wait "$CSBX_PID" || true
}

# Sets BROKER, SENTRY, SPAWNER and GUEST (the first process) for the bundle that start_bundle started.
find_processes() {
    BROKER=$(pgrep -P "$CSBX_PID" -x csbx-broker)
    SENTRY=$(pgrep -P "$BROKER" -x csbx-sentry)
    SPAWNER=$(pgrep -P "$BROKER" -x csbx-spawner)
    GUEST=$(pgrep -P "$BROKER" | grep -vx -e "$SENTRY" -e "$SPAWNER")
}

# Containers with an id. A file that makes them calls delete_containers in its teardown.

# It names a cgroup too, so no other test may have it.
ID=csbx-test-$$

# create_container [OPTION...]: creates $ID, whose output goes to $BUNDLE/output and pid to $BUNDLE/pid.
# $FLAGS holds global flags.
create_container() {
    # shellcheck disable=SC2086 # a list of flags
    csbx ${FLAGS:-} create --bundle "$BUNDLE" --pid-file "$BUNDLE/pid" "$@" "$ID" </dev/null >"$BUNDLE/output" 2>&1 3>&- ||
        fail "cannot create:" "$(<"$BUNDLE/output")"
}

# start_container [OPTION...]: the same, and lets it run until it prints "ready".
start_container() {
    create_container "$@"
    csbx start "$ID"
    eventually grep -qx ready "$BUNDLE/output"
}

has_status() {
    [[ $(csbx state "$ID" | jq -r .status) == "$1" ]]
}

delete_containers() {
    local folder
    for folder in "$STATE"/[^@]*/; do
        [[ ! -d $folder ]] || csbx delete --force "$(basename "$folder")"
    done
}

# fingerprint FOLDER: a sum of its names, contents and all attributes but access times.
fingerprint() {
    tar --sort=name --xattrs --format=posix --pax-option=delete=atime,exthdr.name=header -C "$1" -cf - . | sha256sum
}

has_ended() {
    [[ $(ps -o state= -p "$1") != [^Z] ]]
}

# eventually COMMAND...: tries it $TRIES times, by default for about 20 seconds.
eventually() {
    local tries=${TRIES:-400}
    until "$@"; do
        ((--tries)) || fail "never true: $*" || return
        sleep 0.05
    done
}

# Assertions

assert_status() {
    [[ $status == "$1" ]] || fail "expected status $1, got $status" "stdout: $output" "stderr: ${stderr:-}"
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "got: $1"
}

# assert_output LINE...: it succeeded and printed exactly these lines.
assert_output() {
    assert_status 0
    local expected
    expected=$(printf '%s\n' "$@")
    [[ $output == "$expected" ]] || fail "expected:" "$expected" "got:" "$output" "stderr: ${stderr:-}"
}

# assert_contains TEXT PART...
assert_contains() {
    local part
    for part in "${@:2}"; do
        [[ $1 == *"$part"* ]] || fail "expected to find: $part" "in: $1" || return
    done
}

assert_nothing_left() {
    local left
    left=$(
        [[ ! -d $STATE ]] || find "$STATE" -mindepth 1
        grep -F "$BATS_TEST_TMPDIR/" /proc/self/mountinfo
        find /sys/fs/cgroup -type d -name "$ID" 2>/dev/null
        pgrep --list-full --full -- "--root $STATE"
    ) || true
    [[ -z $left ]] || fail "left behind:" "$left"
}

# assert_refused PART...: it failed with one line on stderr that has each PART, and left nothing behind.
assert_refused() {
    [[ $status != 0 && $status != 124 && $status -lt 128 ]] ||
        fail "expected a refusal, got status $status" "stderr: $stderr"
    [[ -z $output ]] || fail "expected nothing on stdout, got:" "$output"
    [[ $stderr == "csbx: "* && $stderr != *$'\n'* ]] || fail "expected one line from csbx, got:" "$stderr"
    assert_contains "$stderr" "$@"
    assert_nothing_left
}
