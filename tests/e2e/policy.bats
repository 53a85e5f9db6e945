#!/usr/bin/env bats
# The policy as a file and as annotations.
# shellcheck disable=SC2034 # do.bash reads DO_FLAGS

load helpers
load 'do'

reads_policy_file() {
    mkdir -p project/data
    echo text | tee project/data/{open,key.pem,closed} >/dev/null
    echo '{"version": 1, "ro": ["data:/data"], "deny-path": ["*.pem"], "env": ["A=file", "B=file"],
        "timeout": "1ms", "audit": "../../results/audit.jsonl"}' >project/policy.json
    run_do --timeout unlimited --policy project/policy.json --env B=option --deny-path /data/closed -- \
        sh -c 'echo $A $B; cd /data; cat open key.pem closed; true'
    assert_output "file option" text
    assert_audited '.event == "refusal" and .rule == "deny-path" and .path == "/data/key.pem"' \
        '.event == "refusal" and .rule == "deny-path" and .path == "/data/closed"'
    run_do --policy project/policy.json -- sleep 20
    assert_status 124
}

@test "a policy file's paths start from its folder, and options add to it or replace its values" {
    for_each_caller reads_policy_file
}

@test "a policy can come through a pipe, and as Windows saves it" {
    call_as root
    echo text >file
    run_do --policy <(printf '\xef\xbb\xbf{\r\n"ro": ["file:/file"]\r\n}\r\n') -- cat /file
    assert_output text
}

# Runs csbx with a policy on a non-blocking socket, which is its descriptor $1, as Node.js would start it.
with_policy_on_socket() {
    "${TIME_LIMIT[@]}" /usr/bin/python3 -c 'import os, socket, sys, time
ours, theirs = socket.socketpair()
theirs.setblocking(False)
if not os.fork():
    ours.sendall(b"{\"ro\": ")
    time.sleep(0.1)
    ours.sendall(b"[\"file:/file\"]}")
    os._exit(0)
os.dup2(theirs.fileno(), int(sys.argv[1]))
os.execv(sys.argv[2], sys.argv[2:])' "$1" "$DO_CSBX" 'do' "${@:2}"
}

@test "a policy can come on standard input or a socket, and its paths start from the working folder" {
    call_as root
    echo text >file
    echo '{"ro": ["file:/file"]}' >"$RESULTS/policy.json"
    run --separate-stderr caller_csbx 'do' --policy - -- cat /file - <"$RESULTS/policy.json"
    assert_output text
    run --separate-stderr with_policy_on_socket 0 --policy - -- cat /file -
    assert_output text
    run --separate-stderr with_policy_on_socket 0 --policy /dev/stdin -- cat /file
    assert_output text
    run --separate-stderr with_policy_on_socket 9 --policy /dev/fd/9 -- cat /file </dev/null
    assert_output text
    run_do --policy - -- echo ran
    assert_do_refused "the policy on standard input: the file is empty"
}

reads_env_files() {
    mkdir project
    printf 'A=first\r\nB=first\r\nC="first one"\r\nLANG=C\r\n' >project/first.env
    echo '{"env-file": ["first.env"]}' >project/policy.json
    echo B=second >second.env
    run_do --env A=option --policy project/policy.json --env-file second.env -- sh -c 'echo "$A|$B|$C|$LANG"'
    assert_output "option|second|first one|C"
    echo 'TOKEN: secret' >>second.env
    run_do --env-file second.env -- echo ran
    assert_do_refused "--env-file: $WORK/second.env: line 2: expected NAME=VALUE"
    [[ $stderr != *secret* ]]
    run_do --env-file missing.env -- echo ran
    assert_do_refused "--env-file: $WORK/missing.env: no such file or directory"
}

@test "--env-file sets variables, and --env wins over it" {
    for_each_caller reads_env_files
}

refuses_bad_files() {
    echo '{"timeout": "10s", "allow_net": []}' >policy.json
    run_do --policy policy.json -- echo ran
    assert_do_refused 'policy.json: allow_net: no such rule; did you mean "allow-net"?'
    printf '{"timeout": "10s",\n}' >policy.json
    run_do --policy policy.json -- echo ran
    assert_do_refused "policy.json: line 2"
    run_do --policy missing.json -- echo ran
    assert_do_refused "--policy: missing.json: no such file or directory"
    run_do --policy /dev/zero -- echo ran
    assert_do_refused "--policy: /dev/zero is larger than 1 MiB"
}

@test "--policy can be repeated: lists add up, and the last value counts" {
    call_as root
    echo '{"env": ["A=first", "B=first"], "memory": "128M"}' >first.json
    echo '{"env": ["B=second"], "memory": "256M"}' >second.json
    echo '{"env": ["C=third"]}' >third.json
    local script='echo $A $B $C $(grep MemTotal /proc/meminfo)'
    DO_FLAGS=(--policy first.json --policy second.json)
    run_do --policy third.json -- sh -c "$script"
    assert_output "first second third MemTotal: 262144 kB"

    busybox_bundle sh -c "$script"
    run --separate-stderr csbx --policy first.json run --policy second.json --policy third.json "$BUNDLE" </dev/null
    assert_output "first second third MemTotal: 262144 kB"

    # An engine's next start is not given the flags again.
    configure '.annotations["io.container.manager"] = "libpod"'
    csbx --policy first.json --policy third.json run "$BUNDLE" </dev/null
    run_bundle
    assert_output "first first third MemTotal: 131072 kB"
}

@test "a bad policy file is refused by name before anything runs" {
    for_each_caller refuses_bad_files
}

# A bundle for the caller to run, with the same ids as `csbx spec --rootless` gives it.
caller_bundle() {
    BUNDLE=$WORK/bundle
    DO_FLAGS=(--root "$WORK/state")
    busybox_bundle "$@"
    [[ $CALLER == root ]] || configure --argjson id "$CALLER_ID" '
        .linux.namespaces += [{type: "user"}] | del(.linux.resources)
        | .linux.uidMappings = [{containerID: 0, hostID: $id, size: 1}] | .linux.gidMappings = .linux.uidMappings'
    give_to_caller .
}

run_caller_bundle() {
    run --separate-stderr caller_csbx run "$@" "$BUNDLE" </dev/null
}

holds_bundle_to_policy() {
    mkdir data
    echo text | tee data/{open,key.pem} >/dev/null
    caller_bundle sh -c 'echo $A; cat open key.pem; echo new >open; cat open'
    jq -n --arg audit "$AUDIT" --arg report "$REPORT" \
        '{cow: ["data:/data"], workdir: "/data", env: ["A=b"], "deny-path": ["*.pem"], $audit, $report}' >policy.json
    run_caller_bundle --policy policy.json
    assert_output b text new
    [[ $(<data/open) == text ]]
    assert_audited '.event == "refusal" and .path == "/data/key.pem"'
    assert_report '.reason == "exit" and .refusal_count > 0'

    echo '{"user": "nobody"}' >policy.json
    run_caller_bundle --policy policy.json
    assert_refused "policy.json: user: this rule is for csbx do"
}

@test "run takes the same policy, and refuses a rule that is only for do" {
    for_each_caller holds_bundle_to_policy
}

@test "create takes it too, and the timeout counts from the start" {
    call_as root
    caller_bundle sh -c 'echo started; sleep 20'
    jq -n --arg report "$REPORT" '{timeout: "500ms", $report}' >policy.json
    caller_csbx create --policy policy.json --bundle "$BUNDLE" "policy-$$" </dev/null >output 2>&1 3>&-
    sleep 0.6
    caller_csbx start "policy-$$"
    eventually test -e "$REPORT"
    caller_csbx delete --force "policy-$$"
    assert_report '.reason == "timeout" and .exit_code == 124'
}

annotations_tighten() {
    caller_bundle sh -c 'cat /etc/passwd /etc/group; sleep 20'
    jq -n --arg audit "$AUDIT" '{timeout: "1h", "max-output": "1k", "deny-path": ["/etc/passwd"], $audit}' >policy.json
    configure '.annotations = {"csbx.timeout": "1s", "csbx.deny-path": "/etc/group, *.pem", "other": "x"}'
    run_caller_bundle --policy policy.json
    assert_status 124
    [[ -z $output ]]
    assert_audited '.event == "refusal" and .path == "/etc/passwd"' '.event == "refusal" and .path == "/etc/group"'

    set_command head -c 2048 /bin/busybox
    configure '.annotations = {"csbx.max-output": "1G"}'
    run_caller_bundle --policy policy.json
    assert_audited '.event == "limit" and .rule == "max-output"'

    configure --arg path "$RESULTS/planted" '.annotations = {"csbx.report": $path}'
    run_caller_bundle
    assert_refused "annotation csbx.report: an annotation can only tighten"
    [[ ! -e $RESULTS/planted ]]
    configure '.annotations = {"csbx.timeuot": "1s"}'
    run_caller_bundle
    assert_refused "annotation csbx.timeuot: no such rule"
}

pause_container_is_spared() {
    caller_bundle sh -c 'sleep 0.3; cat /etc/group >/dev/null && echo spared; cat /etc/passwd'
    echo '{"deny-path": ["/etc/passwd"]}' >policy.json
    configure '.annotations = {"io.kubernetes.cri.container-type": "sandbox", "csbx.timeout": "1ms",
        "csbx.allow-exec": "", "csbx.deny-path": "/etc/group"}'
    run_caller_bundle --policy policy.json
    assert_status 1
    assert_equal "$output" spared
    configure '.annotations["io.kubernetes.cri.container-type"] = "container"'
    run_caller_bundle
    assert_status 126
}

@test "a pod's annotations do not hold for its pause container, and the owner's policy does" {
    for_each_caller pause_container_is_spared
}

@test "annotations tighten a policy, and cannot loosen it or name a host path" {
    for_each_caller annotations_tighten
}
