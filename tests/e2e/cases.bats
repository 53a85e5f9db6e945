#!/usr/bin/env bats
# Samples of how real programs use Linux. Each is a script that ends by printing its "want", as it does under runc.

load helpers

# assert_cases_hold [GLOBAL-FLAG...]
assert_cases_hold() {
    local cases=$BATS_TEST_DIRNAME/cases/cases.json name failures=()
    debian_bundle
    for name in $(jq -r 'keys[]' "$cases"); do
        run_script "$(jq -r ".$name.script" "$cases")" "$@"
        [[ $status == 0 && ${output##*$'\n'} == "$(jq -r ".$name.want" "$cases")" ]] ||
            failures+=("$name: status $status" "$output" "$stderr")
    done
    [[ -n $name && -z ${failures[*]} ]] || fail "${failures[@]}"
}

@test "every case holds on the seccomp platform" {
    assert_cases_hold --platform=seccomp
}

@test "every case holds on the ptrace platform with --strict" {
    assert_cases_hold --platform=ptrace --strict
}
