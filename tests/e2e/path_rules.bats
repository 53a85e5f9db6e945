#!/usr/bin/env bats
# --hide, and what --deny-path leaves working. rules.bats has what it refuses.
# shellcheck disable=SC2016,SC2088 # patterns are quoted on purpose

load helpers
load 'do'

tools_work_beside_a_denied_file() {
    mkdir sub
    echo secret | tee .env target >/dev/null
    ln -s ../target sub/.env
    give_to_caller .
    HOME=$WORK "${AS_CALLER[@]}" sh -c 'git init -q && git add .env'
    run_audited --cow . --deny-path .env -- sh -ec '
        ls -la >/dev/null; find . -type f -size +0 -name .env; test ! -e /tmp/.env
        python3 -c "import pathlib; print(any(f.is_dir() for f in pathlib.Path(\"sub\").iterdir()))"'
    assert_output ./.env False
    [[ -z $stderr ]] || fail "$stderr"
    assert_not_audited '.event == "refusal"'
    run_do --rw . --deny-path .env -- git status --short .env
    assert_status 0
    assert_contains "$output" .env
    run_do --cow . --deny-path .env -- sh -c 'cat .env sub/.env; readlink sub/.env'
    assert_status 1
    assert_equal "$output" ""
    assert_contains "$stderr" "cat: .env: Permission denied" "cat: sub/.env: Permission denied"
}

@test "ls, find, git and Python's pathlib work beside a denied file" {
    for_each_caller tools_work_beside_a_denied_file
}

hidden_paths_are_absent() {
    mkdir vault many
    echo secret | tee a.key vault/inner plain >/dev/null
    ln -s plain link.key
    touch many/shown many/{1..3000}.key
    give_to_caller .
    mkfifo "$RESULTS/input"
    caller_csbx 'do' --audit "$AUDIT" "--$1" "$WORK:/p" --hide '*.key' --hide /p/vault --deny-path inner -- \
        python3 -c "$(<"$BATS_TEST_DIRNAME/rules/hidden.py")" <>"$RESULTS/input" >"$RESULTS/output" 2>&1 3>&- &
    eventually grep -q -e watching -e Error "$RESULTS/output"
    touch late.key
    echo 1<>"$RESULTS/input"
    wait $! || true
    run cat "$RESULTS/output"
    assert_output watching 'done'
    [[ $(cat a.key vault/inner) == $'secret\nsecret' && ! -e missing.key ]]
    assert_audited '.event == "open" and .path == "/p/a.key" and .result == "ENOENT"' \
        '.event == "refusal" and .rule == "hide" and .operation == "mkdir" and .path == "/p/missing.key"'
}

@test "--hide makes paths absent from lookups, listings and inotify, and their names cannot be taken" {
    call_as root
    hidden_paths_are_absent cow
    call_as user
    hidden_paths_are_absent rw
}

# readable OPTION...: sets output to those of the four files that the job can read.
readable() {
    run_do --cow p:/work --ro keys/id:/id "$@" -- sh -c 'cat /work/.env /work/sub/.env /work/plain /id; true'
    assert_status 0
    output=${output//$'\n'/ }
}

host_paths_are_covered() {
    mkdir -p p/sub keys
    ln -s p link
    echo top >p/.env && echo sub >p/sub/.env && echo plain >p/plain && echo id >keys/id
    give_to_caller .
    local pattern expected
    while read -r pattern expected; do
        readable "$1" "$pattern"
        [[ $output == "$expected" ]] || fail "$1 $pattern: expected \"$expected\", got \"$output\""
    done <<END
$WORK/p/.env sub plain id
$WORK/link/.env sub plain id
$WORK/*/sub/ top plain id
$WORK/**/.env plain id
p/.env sub plain id
$WORK/keys top sub plain
$WORK/keys/* top sub plain
/tmp top sub plain id
${RESULTS%/*}/other top sub plain id
END
}

@test "a pattern that names a mounted file by its path on the host covers it" {
    call_as root
    host_paths_are_covered --deny-path
    call_as user
    host_paths_are_covered --hide
}

@test "a pattern in the syntax of a shell or another tool is refused" {
    call_as root
    for pattern in '~/.ssh' '*.{pem,key}' .env,.npmrc ./.env '$HOME/.aws'; do
        for option in --deny-path --hide; do
            run_do "$option" "$pattern" -- true
            assert_do_refused "$option"
        done
    done
}

@test "case counts where the host's file system heeds it" {
    call_as user
    echo lower >a && echo upper >A
    give_to_caller .
    run_do --ro . --hide a -- cat A
    assert_output upper
}

covered_files_stay_out_of_the_layer() {
    mkdir -p d/sub x/vault y
    echo SECRET | tee d/.env d/sub/a.key x/vault/inner y/.env >/dev/null
    echo plain >d/plain
    give_to_caller .
    run_do --cow . --changes "$CHANGES" --deny-path .env --hide '*.key' --hide vault -- \
        sh -ec 'mv d e; mv x e/sub/x; mv y z; mv z y; chmod 700 y; echo new >e/new'
    assert_status 0
    run tar -tf "$CHANGES"
    assert_contains "$output" e/new e/plain
    run ! grep -a -e SECRET -e '\.env' -e a.key -e vault "$CHANGES"
    # Whether it applies the layer or refuses, the host keeps what the job could not read.
    run caller_csbx changes "$CHANGES" --apply .
    [[ $(grep -rl SECRET . | wc -l) == 4 ]] || fail "$output" "$(find .)"
}

@test "a denied or hidden file never enters a layer and is not lost by it, though its folder was renamed" {
    for_each_caller covered_files_stay_out_of_the_layer
}
