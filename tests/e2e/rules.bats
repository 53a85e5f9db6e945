#!/usr/bin/env bats
# --deny-path, --allow-exec and --max-output.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'

every_spelling_is_refused() {
    mkdir vault closed
    echo secret | tee vault/key a.pem closed/inner late >/dev/null
    echo public | tee vault/note plain >/dev/null
    ln -s ../plain closed/link
    cp "$BATS_TEST_DIRNAME/rules/spellings.py" .
    give_to_caller .
    run_audited "--$1" "$WORK:/p" --rw "$WORK/vault:/q" --rw "$WORK:/whole" --deny-path /p/vault/key \
        --deny-path '*.pem' --deny-path '/whole/closed/**' --deny-path .git/hooks --deny-path '/p/la?e' \
        -- /usr/bin/python3 /p/spellings.py
    assert_output 'done'
    [[ -z $stderr ]] || fail "a job that succeeds is told: $stderr"
    [[ $(cat vault/key a.pem) == $'secret\nsecret' ]]
    local refusal='.event == "refusal" and .rule == "deny-path" and .pid > 0'
    assert_audited "$refusal"' and .path == "/q/key" and .operation == "read" and .detail == "/p/vault/key"' \
        "$refusal"' and .path == "/p/a.pem" and .operation == "write"' \
        "$refusal"' and .path == "/p/closed" and .operation == "list"' \
        "$refusal"' and .path == "/p/vault" and .operation == "rename"' \
        '.event == "open" and .path == "/tmp/absolute" and .result == "EACCES"'
}

@test "--deny-path holds for every spelling and operation, on the host's files and on copies" {
    call_as root
    every_spelling_is_refused rw
    call_as user
    every_spelling_is_refused cow
}

@test "--deny-path holds under chroot, through a symlink in the rule, and for the working folder" {
    busybox_bundle
    grant SYS_CHROOT
    mkdir -p "$BUNDLE/rootfs/jail/real"
    cp -a "$BUNDLE/rootfs/bin" "$BUNDLE/rootfs/jail"
    echo secret | tee "$BUNDLE"/rootfs/jail/{key,real/key,note} >/dev/null
    ln -s jail/real "$BUNDLE/rootfs/shortcut"
    echo '{"deny-path": ["/jail/key", "/shortcut/k*", "/tmp"]}' >"$BUNDLE/policy.json"
    run_script 'chroot /jail cat /note /key /real/key' --policy "$BUNDLE/policy.json"
    assert_status 1
    [[ $output == secret ]] || fail "expected one file, got: $output" "$stderr"
    assert_contains "$stderr" "'/key': Permission denied" \
        "csbx: the job failed after a refusal: read /jail/real/key; --deny-path '/shortcut/k*' guards it"
    configure '.process.cwd = "/tmp"'
    run_bundle --policy "$BUNDLE/policy.json"
    assert_refused "permission denied; --deny-path '/tmp' guards it"
}

only_allowed_programs_run() {
    local name loader=/lib64/ld-linux-x86-64.so.2
    for name in kept rewritten replaced; do cp /usr/bin/true "$name"; done
    printf '#!/bin/sh\necho script\n' | tee script unlisted >/dev/null
    printf '#!/usr/bin/env sh\n' >foreign
    chmod +x script unlisted foreign
    give_to_caller .
    local allowed=(/bin/sh /bin/{cp,ln,mv,cat} /usr/bin/python3 /p/{kept,rewritten,replaced,script,foreign})
    run_audited "--$1" "$WORK:/p" --workdir /p "${allowed[@]/#/--allow-exec=}" -- sh -c '
        try() { "$@" 2>/dev/null; echo "$1 $?"; }
        ln -s kept symlink; ln kept link; cp kept copy; cp kept new; mv new replaced
        cp -p rewritten /tmp/old; cp -p /tmp/old rewritten
        for name in kept symlink link script copy replaced rewritten unlisted foreign; do try ./$name; done
        try /bin/ls; try $0 ./kept
        /usr/bin/python3 -c "
import os
fd = os.memfd_create(\"x\"); os.write(fd, open(\"kept\", \"rb\").read())
try: os.execve(fd, [\"x\"], {})
except PermissionError: print(\"memfd refused\")"
        id' "$loader"
    assert_status 126
    status=0
    assert_output './kept 0' './symlink 0' './link 0' script './script 0' './copy 126' './replaced 126' \
        './rewritten 126' './unlisted 126' './foreign 126' '/bin/ls 126' "$loader 126" 'memfd refused'
    assert_contains "$stderr" "csbx: the job failed after a refusal: exec /usr/bin/id; to allow it, add --allow-exec /usr/bin/id"
    local refusal='.event == "refusal" and .rule == "allow-exec" and .operation == "exec"'
    assert_audited "$refusal"' and .path == "/p/copy"' "$refusal"' and .path == "/usr/bin/env"' \
        "$refusal"' and .path == "/p/rewritten" and (.detail | test("changed"))' \
        '.event == "exec" and .path == "/bin/ls" and .result == "EACCES"'
}

@test "--allow-exec judges the file: links run, and copies, new bytes, interpreters and the loader do not" {
    call_as root
    only_allowed_programs_run cow
    call_as user
    only_allowed_programs_run rw
}

@test "--allow-exec covers the command, a program written through another mount, and a swapped loader" {
    call_as root
    run_audited --allow-exec /bin/sh -- /usr/bin/true
    assert_status 126
    assert_refused "permission denied; to allow it, add --allow-exec /usr/bin/true"
    assert_report '.reason == "error"' '.exit_code == 126' '.refusal_count == 1'
    run_do --allow-exec /bin/missing -- true
    assert_do_refused "--allow-exec: /bin/missing" "no such file"
    run_do --allow-exec /usr/bin -- true
    assert_do_refused "--allow-exec: /usr/bin" "is a directory"

    cp /usr/bin/true program
    cp -L /lib64/ld-linux-x86-64.so.2 loader
    echo 'int main(void) { return 0; }' | cc -x c -o loaded -Wl,--dynamic-linker=/rw/loader -
    run_do --cow "$WORK:/cow" --rw "$WORK:/rw" --allow-exec={/bin/sh,/bin/cp,/bin/mv,/cow/program,/rw/loaded} -- sh -c '
        /cow/program; echo $?; : >>/rw/program; /cow/program; echo $?
        /rw/loaded; echo $?; cp /rw/loader /rw/new; mv /rw/new /rw/loader; /rw/loaded; echo $?'
    assert_output 0 126 0 126
}

@test "an annotation narrows --allow-exec and cannot widen it" {
    busybox_bundle
    local name
    for name in both owner annotation; do
        printf '#!/bin/sh\necho %s\n' "$name" >"$BUNDLE/rootfs/$name"
        chmod +x "$BUNDLE/rootfs/$name"
    done
    echo '{"allow-exec": ["/bin/sh", "/both", "/owner"]}' >"$BUNDLE/policy.json"
    configure '.annotations["csbx.allow-exec"] = "/bin/sh,/both,/annotation"'
    run_script '/owner; /annotation; /both' --policy "$BUNDLE/policy.json"
    assert_output both
}

race() {
    cc -O2 -D_GNU_SOURCE -pthread -o race "$BATS_TEST_DIRNAME/rules/race.c"
    cp race real
    printf open >open
    printf shut >shut
    install -m 755 open fake
    give_to_caller .
    run_do --cow "$WORK:/p" --workdir /p --report "$REPORT" --deny-path shut --allow-exec=/p/{race,fake} \
        -- ./race "$1" 100000
    assert_output held
    assert_report '.refusals_by_rule | .["deny-path"] > 0 and .["allow-exec"] > 0'
}

# bats test_tags=containment
@test "swapping a symlink under 100,000 opens and execs gets past no rule" {
    call_as root
    race link
}

# bats test_tags=containment
@test "rewriting the path under 100,000 opens and execs gets past no rule" {
    call_as user
    race text
}

output_is_bounded() {
    run_audited --max-output 8 -- sh -c 'echo one; echo two >&2'
    assert_output one
    assert_report '.reason == "exit"' '.output_bytes == 8'

    run_audited --max-output 1K -- sh -c 'trap "" TERM PIPE; printf %01000d 0 >/dev/stderr; exec yes abc'
    assert_status 137
    [[ ${#output} == 23 ]] || fail "got ${#output} bytes"
    assert_contains "$stderr" "csbx: the job was stopped: it wrote more than 1K of output; a larger --max-output"
    assert_report '.reason == "max-output"' '.output_bytes == 1024'
    assert_audited '.event == "limit" and .rule == "max-output"'

    # Even if it has ended before it can be stopped.
    run_do --max-output 3 -- echo four
    assert_status 137
    [[ $output == fou ]]

    # The message starts a line, with no empty one before it.
    local size
    for size in 4 5; do
        run_do --max-output "$size" -- sh -c 'printf "four\nfive" >&2'
        [[ $stderr == $'four\ncsbx: the job was stopped'* ]] || fail "got: $stderr"
    done
}

@test "--max-output counts both streams, and stops the job" {
    for_each_caller output_is_bounded
}

@test "--max-output counts the terminal" {
    busybox_bundle yes
    configure '.process.terminal = true'
    echo '{"max-output": "3K"}' >"$BUNDLE/policy.json"
    run script -qec "$CSBX --root $STATE --policy $BUNDLE/policy.json run $BUNDLE" /dev/null </dev/null
    assert_status 137
    [[ $(grep -c '^y' <<<"$output") -le 1024 ]]
    assert_contains "$output" $'y\r\ny' "a larger --max-output"
}
