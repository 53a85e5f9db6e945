#!/usr/bin/env bats
# Further processes in a container, as the guests see them.
# shellcheck disable=SC2016,SC2034 # the guest's shell expands these, and the helpers read $FLAGS

load helpers

setup() {
    busybox_bundle sh -c 'echo first >/tmp/note; echo ready; exec sleep 600'
}

teardown() {
    delete_containers
}

# run_inside [EXEC-FLAG...] -- SCRIPT: sets status, output and stderr.
run_inside() {
    run --separate-stderr csbx exec "${@:1:$#-2}" "$ID" sh -c "${*: -1}" </dev/null
}

has_processes() {
    run_inside -- 'set -- /proc/[0-9]*; echo $#'
    [[ $output == "$1" ]]
}

@test "an exec leads a session beside pid 1, has no parent and reports its status, in every mode" {
    for FLAGS in "${MODES[@]}"; do
        start_container
        run_inside -- 'read -r _ _ _ parent group session _ </proc/$$/stat
            echo $$ $parent $group $session /proc/[0-9]*; cat /tmp/note; grep SigBlk /proc/self/status'
        assert_output "2 0 2 2 /proc/1 /proc/2" first $'SigBlk:\t0000000000000000'
        run_inside -- 'echo wrong >&2; exit 7'
        [[ $status == 7 && $stderr == wrong ]]
        run_inside -- 'kill -SEGV $$'
        assert_status 139
        delete_containers
    done
}

@test "an exec has its own user, limits, folder, environment and umask, and the container's root" {
    set_command sh -c 'umask 0; cd /dev; echo ready; exec sleep 600'
    start_container
    jq '.process | .user = {uid: 5, gid: 6, additionalGids: [7], umask: 63} | .cwd = "/tmp" | .env += ["A=b"]
        | .rlimits = [{type: "RLIMIT_NOFILE", soft: 50, hard: 60}] | .noNewPrivileges = false | .oomScoreAdj = 100
        | .args = ["sh", "-c", "echo $(id -u; id -G; pwd; umask; ulimit -n; cat /proc/self/oom_score_adj) $A $HOME;
            grep NoNew /proc/self/status; kill -0 1 2>&1 || true"]
        | .args[2] |= gsub("\n"; "")' "$BUNDLE/config.json" >"$BUNDLE/process.json"
    run --separate-stderr csbx exec --process "$BUNDLE/process.json" "$ID" </dev/null
    assert_output "5 6 7 /tmp 0077 50 100 b /" $'NoNewPrivs:\t0' "sh: can't kill pid 1: Operation not permitted"
}

@test "an exec that cannot start says why, and leaves no process" {
    start_container
    run --separate-stderr csbx exec "$ID" missing </dev/null
    assert_contains "$stderr" 'exec: "missing": executable file not found in $PATH'
    run --separate-stderr csbx exec "$ID" /tmp/note </dev/null
    assert_contains "${stderr,,}" 'exec: "/tmp/note": permission denied'
    run_inside --cwd /missing -- true
    assert_contains "${stderr,,}" 'chdir to cwd ("/missing")' "no such file or directory"
    eventually has_processes 2
}

@test "an exec runs before the start, and cannot look into the process that waits for it" {
    grant SYS_PTRACE
    create_container
    run_inside -- 'ls /tmp; cat /proc/1/maps 2>/dev/null || echo closed'
    assert_output closed
    csbx start "$ID"
    eventually grep -qx ready "$BUNDLE/output"
}

@test "an exec's streams end when the last guest lets go of them, and preserved descriptors work" {
    start_container
    run_inside -- '(sleep 0.2; echo late) & sleep 600 >/dev/null 2>&1 & echo early'
    assert_output early late
    exec 8< <(echo in)
    run bash -c '"$@" 3<&8 4>&1' - "$CSBX" --root "$STATE" exec --preserve-fds 2 "$ID" sh -c 'cat <&3 >&4'
    assert_output in
}

@test "signals reach a blocked exec alone or all guests, and the first process's end is every exec's" {
    start_container
    for name in one all end; do
        "$CSBX" --root "$STATE" exec "$ID" sh -c 'trap "exit 9" USR1; mkfifo /tmp/$$; echo ready; read -r _ <>/tmp/$$' \
            </dev/null >"$BUNDLE/$name" 3>&- &
        eventually grep -qx ready "$BUNDLE/$name"
        case $name in
        one) kill -USR1 $! ;;
        all) csbx kill --all "$ID" USR1 ;;
        end) csbx kill "$ID" KILL ;;
        esac
        wait $! || echo $? >>"$BUNDLE/statuses"
    done
    [[ $(xargs <"$BUNDLE/statuses") == "9 9 137" ]]
}

@test "many execs at once each get their own streams and status" {
    start_container
    local pids=() number
    for number in {1..20}; do
        echo "$number" | csbx exec "$ID" sh -c 'read -r n; echo "<$n>"; exit $n' >"$BUNDLE/$number" 3>&- &
        pids[number]=$!
    done
    for number in {1..20}; do
        status=0
        wait "${pids[number]}" || status=$?
        [[ "$status $(<"$BUNDLE/$number")" == "$number <$number>" ]]
    done
}

@test "two execs have a terminal each, with its own size and all of its output" {
    start_container
    local user=(python3 "$BATS_TEST_DIRNAME/terminal/user.py") inside=("$CSBX" --root "$STATE" exec --tty "$ID" sh -c)
    "${user[@]}" "see /dev/pts/0 24 80 end" -- "${inside[@]}" \
        'touch /tmp/open; until [ -e /tmp/done ]; do sleep 0.05; done; echo $(tty; stty size) end' >"$BUNDLE/other" 3>&- &
    eventually csbx exec "$ID" test -e /tmp/open </dev/null
    run --separate-stderr "${user[@]}" "see /dev/pts/1" "resize 30 100" "see 30 100" "see 20000" -- "${inside[@]}" \
        'trap "stty size; touch /tmp/done; seq 20000; exit 4" WINCH; tty; while sleep 0.05; do :; done'
    assert_output "status 4" restored
    wait $!
    [[ $(head -1 "$BUNDLE/other") == "status 0" ]]
}

@test "the host's process list shows an exec's arguments, and killing the spawner ends only further execs" {
    start_container
    csbx exec --detach "$ID" sleep 601 </dev/null >/dev/null 2>&1 3>&-
    eventually pgrep -P "$(<"$BUNDLE/pid")" -xf 'sleep 601'
    kill -KILL "$(pgrep -P "$(<"$BUNDLE/pid")" -x csbx-spawner)"
    run_inside -- true
    assert_contains "$stderr" "csbx-spawner has been killed"
    has_status running
}

@test "a sentry that has stopped answering holds up neither a kill nor an exec's end" {
    start_container
    "$CSBX" --root "$STATE" exec "$ID" sh -c 'echo ready; sleep 600' </dev/null >"$BUNDLE/exec" 3>&- &
    eventually grep -qx ready "$BUNDLE/exec"
    kill -STOP "$(pgrep -P "$(<"$BUNDLE/pid")" -x csbx-sentry)"
    csbx kill "$ID" KILL
    eventually has_status stopped
    wait $! || status=$?
    assert_status 137
}

@test "a preserved socket carries bytes both ways" {
    start_container
    run python3 -c '
import os, socket, subprocess, sys
os.dup2(0, 3)
own, other = socket.socketpair()
os.dup2(other.fileno(), 3)
guest = subprocess.Popen(sys.argv[1:], pass_fds=[3])
own.send(b"hello\n")
print(own.recv(99).decode().strip(), guest.wait())' \
        "$CSBX" --root "$STATE" exec --preserve-fds 1 "$ID" sh -c 'read -r word <&3; echo "<$word>" >&3' </dev/null
    assert_output "<hello> 0"
}

@test "--user reads the whole of a long number" {
    start_container
    run_inside --user "$(printf %040d:%040d 1000 7)" -- 'id -u; id -g'
    assert_output 1000 7
    run_inside --user "$(printf %040dx 0)" -- 'id -u'
    assert_status 255
    assert_contains "$stderr" "is not a number"
}
