#!/usr/bin/env bats
# process.terminal: the guest's console, and the user's terminal that `csbx run` connects it to.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers

# on_terminal SCRIPT: the command is a shell script, with a terminal.
on_terminal() {
    set_command sh -c "$1"
    configure '.process.terminal = true'
}

# as_user STEP...: runs the bundle on a terminal; see terminal/user.py. $FLAGS holds global flags.
as_user() {
    # shellcheck disable=SC2086 # a list of flags
    run --separate-stderr python3 "$BATS_TEST_DIRNAME/terminal/user.py" "$@" -- \
        "$CSBX" --root "$STATE" ${FLAGS:-} run "$BUNDLE"
}

setup() {
    debian_bundle
}

@test "the console is the guest's controlling terminal, and the user's is raw meanwhile" {
    on_terminal 'echo "$(tty) $(stty size) $(ps -o tty=,stat= -p 1)" >/dev/tty; read -r name; echo "hi $name" >/dev/console; exit 3'
    as_user "see /dev/pts/0 24 80 pts/0    Ss+" raw 'type yoX\177u\r' "see hi you"
    assert_output "status 3" restored
}

@test "resizing the user's terminal resizes the console and sends SIGWINCH" {
    on_terminal 'trap "stty size; exit" WINCH; echo ready; while sleep 0.05; do :; done'
    as_user "see ready" "resize 30 100" "see 30 100"
    assert_output "status 0" restored
}

@test "an interactive shell has job control, in every mode" {
    on_terminal 'PS1="@ " exec bash --norc'
    for FLAGS in "${MODES[@]}"; do
        as_user "see @ " 'type sh -c "echo up$((1+1)); exec cat"\r' "see up2" 'type \032' "see Stopped" \
            "see @ " 'type fg\r' "see exec cat" 'type again\r' $'see again\r\nagain' 'type \003' "see @ " \
            'type echo "<$?>"\r' "see <130>" 'type exit 5\r' "see exit"
        assert_output "status 5" restored
    done
}

@test "the user's terminal is restored when csbx is killed" {
    on_terminal 'echo ready; exec sleep 20'
    as_user "see ready" raw "kill SIGKILL"
    assert_output "status -9" restored
}

@test "the user's terminal is restored when the program is missing" {
    on_terminal ""
    set_command /missing
    as_user "see /missing"
    assert_output "status 127" restored
}

@test "hanging up the user's terminal hangs up the console" {
    on_terminal 'trap "" HUP; echo ready; cat; stty || exit 7'
    as_user "see ready" hang-up
    assert_output "status 7"
}

@test "piped input is typed, and its end is an end of file" {
    on_terminal 'wc -c >/tmp/count; echo "<$(cat /tmp/count)>"'
    run csbx run "$BUNDLE" < <(seq 50000; printf rest)
    assert_status 0
    assert_contains "${lines[-1]}" "<288898>"
}

@test "all output arrives before csbx exits, however slowly it is read" {
    on_terminal 'seq 100000'
    diff <(seq 100000) <(csbx run "$BUNDLE" </dev/null | { sleep 1; tr -d '\r'; })
}

@test "a reader that goes away hangs up the console" {
    on_terminal 'yes'
    run bash -c '"$@" </dev/null | head -1; echo "${PIPESTATUS[0]}"' - "${TIME_LIMIT[@]}" "$CSBX" --root "$STATE" run "$BUNDLE"
    assert_output $'y\r' 1
}

@test "consoleSize gives the size where the user has no terminal" {
    on_terminal 'stty size'
    configure '.process.consoleSize = {height: 11, width: 77}'
    run_bundle
    assert_output $'11 77\r'
}

# bats test_tags=containment
@test "a guest cannot type into a terminal" {
    on_terminal 'python3 -c "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b\"x\")" 2>&1 | tail -1'
    grant SYS_ADMIN
    run_bundle
    assert_output $'OSError: [Errno 5] Input/output error\r'
}

# bats test_tags=containment
@test "the number of ptys is bounded, and closing one makes room" {
    configure '.process.rlimits = [{type: "RLIMIT_NOFILE", soft: 5000, hard: 5000}]'
    set_command python3 /mnt/exhaust.py
    run_bundle
    assert_output "4096 ENOSPC" "reopened"
}
