#!/usr/bin/env bats
# `csbx changes` without --apply: the list, --json, --diff and the filters.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'
load changes

setup() {
    call_as user
}

# assert_paths PATH...: the output is JSON with just these changes in /work.
assert_paths() {
    assert_status 0
    assert_equal "$(jq -r '.changes[].path' <<<"$output" | sort)" "$(printf '/work/%s\n' "$@" | sort)"
}

@test "the list leads with edits, and folds generated, new and removed trees" {
    in_project 'mkdir src old; echo 1 >src/main.c; cd old; touch $(seq 30)'
    in_job 'mkdir -p app/node_modules/a build; (cd app/node_modules/a; touch $(seq 50)); (cd build; touch $(seq 40))
        touch app/index.js; echo 2 >src/main.c; rm -r old'
    run_changes "$CHANGES"
    assert_equal "$(tr -s ' \n' <<<"$output" | head -n 6)" "$(printf '%s\n' Changed: 'file 644 2 /work/src/main.c' New: \
        'folder 755 /work/app' 'file 644 0 /work/app/index.js' 'Folded (--all lists them):')"
    assert_contains "$output" '/work/app/node_modules  (51 changes' '/work/build  (40 changes' '/work/old  (30 changes'
    assert_equal "${#lines[@]}" 9
    run_changes "$CHANGES" --all
    assert_equal "$(grep -c /work/ <<<"$output")" 127

    in_job 'touch $(seq 100)'
    run_changes "$CHANGES"
    assert_contains "${lines[21]}" '/work  (80 more in it'
}

@test "--json has each change, and with --apply its conflict" {
    in_project 'echo 1 >edited; echo 1 >old'
    in_job 'echo 22 >edited; mv old moved; ln -s edited "$(printf "a\"\n\377")"'
    in_project 'echo 3 >edited'
    apply_changes --json
    assert_status 1
    assert_equal "$(jq -c '[.version, .applied, .conflicts], (.changes | sort_by(.path)[] | del(.uid, .gid))' <<<"$output")" \
        '[2,false,1]
{"change":"new","path":"/work/a\"\\n\\xff","type":"symlink","mode":"777","target":"edited"}
{"change":"changed","path":"/work/edited","type":"file","mode":"644","size":3,"conflict":"changed on the host"}
{"change":"new","path":"/work/moved","type":"file","mode":"644","size":2,"from":"/work/old"}
{"change":"deleted","path":"/work/old","type":"file"}'
}

@test "--only and --exclude match names, paths in the folder and paths in the sandbox" {
    in_project 'mkdir src'
    in_job 'mkdir src/deep; touch a.c b.h src/c.c src/deep/d.c'
    run_changes "$CHANGES" --json --only '*.h' --only ./src/c.c
    assert_paths b.h src/c.c
    run_changes "$CHANGES" --json --only 'src/*.c'
    assert_paths src/c.c
    run_changes "$CHANGES" --json --only 'src/**/*.c'
    assert_paths src/c.c src/deep src/deep/d.c
    run_changes "$CHANGES" --json --only /work/src --exclude deep/
    assert_paths src/c.c
    apply_changes --only '*.txt'
    assert_refused 'no change matches "*.txt"'
    apply_changes --only d.c --dry-run
    assert_contains "$output" 'would apply 2 changes to project'
    assert_files project
    apply_changes --only d.c
    assert_files project src/deep/d.c
}

@test "--diff is a patch that makes the job's text files" {
    in_project 'seq 20 >edited; echo 1 >deleted; echo 1 >script; printf "\357\273\277a\r\nb" >"dos é"; ln -s a link; cp -a . ../patched'
    in_job 'sed -i 5s/5/five/ edited; rm deleted; chmod 755 script; printf "c\r\n" >>"dos é"; ln -sf b link
        mkdir new; printf "no end" >new/file; touch empty'
    caller_csbx changes "$CHANGES" --diff >changes.diff
    assert_contains "$(<changes.diff)" $'--- a/edited\n+++ b/edited\n@@ -2,7 +2,7 @@' $'\n-5\n+five\n'
    (cd patched && git apply ../changes.diff)
    apply_changes
    diff -r --no-dereference project patched
    [[ -x patched/script ]]
}

@test "--diff names binary files, escapes control characters, and says where the host has moved on" {
    in_project 'echo 1 >file'
    in_job 'printf "a\0b" >binary; printf "\033[2Jx\ry\n" >"$(printf "\033c")"; echo job >file; truncate -s 1T huge'
    in_project 'echo host >file'
    run_changes "$CHANGES" --diff
    assert_status 0
    assert_contains "$output" 'Binary files /dev/null and b/binary differ' '+++ "b/\033c"' '+\x1b[2Jx\x0dy' \
        '# b/file is not on the host as the job saw it' $'-host\n+job' 'b/huge differ, and are not shown'
    [[ $output != *$'\e'* ]]
}
