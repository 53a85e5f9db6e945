#!/usr/bin/env bats
# Package managers, compilers, editors and stress tests do their jobs.

load helpers

setup() {
    debian_bundle
}

# run_fixture NAME [GLOBAL-FLAG...]
run_fixture() {
    set_command bash -eu "/mnt/$1.sh"
    run_bundle "${@:2}"
}

# assert_stressors_pass NAME...
assert_stressors_pass() {
    local name arguments=()
    for name; do
        arguments+=("--$name" 1 "--$name-ops" 200)
    done
    set_command stress-ng --verify --timeout 5 --stdout "${arguments[@]}"
    run_bundle
    assert_status 0
    assert_contains "$output" " successful run completed"
    [[ $output != *skip* ]] || fail "$output"
}

@test "apt-get installs a local package under --overlay" {
    # A read-only view on the host keeps the shared root safe from a fault in the overlay.
    # shellcheck disable=SC2034 # for csbx()
    local LAUNCHER=(unshare --mount sh -c 'mount --bind -o ro "$0" "$0" && exec "$@"' "$DEBIAN_ROOT")
    configure '.root.readonly = false'
    run_fixture apt --overlay
    assert_output "install ok installed" "greetings, configured"
    [[ ! -e $DEBIAN_ROOT/usr/bin/greet ]]
}

@test "pip installs a wheel in a venv" {
    run_fixture pip
    assert_output "greetings from /tmp/venv"
}

@test "npm installs a local tarball" {
    run_fixture npm
    assert_output "greetings, built"
}

@test "javac compiles a program and java runs it" {
    run_script 'javac -d . /mnt/Sum.java && java Sum'
    assert_output "500500 from a child"
}

@test "go builds a program" {
    run_script 'go build -o sum /mnt/sum.go && ./sum'
    assert_output 5050
}

@test "vim edits a file on a terminal" {
    set_command python3 /mnt/edit.py
    run_bundle
    assert_output "second" "typed"
}

@test "tmux runs a shell in a pane, and resizes it" {
    run_fixture tmux
    assert_output "size 30 100" "size 20 60"
}

@test "stress-ng verifies files" {
    assert_stressors_pass dentry dir dup fcntl flock getdent open rename seek
}

@test "stress-ng verifies pipes" {
    assert_stressors_pass pipe fifo poll
}

@test "stress-ng verifies forks" {
    assert_stressors_pass fork vfork wait
}

@test "stress-ng verifies signals" {
    assert_stressors_pass signal sigq sigpending sigsegv sigsuspend kill
}

@test "su and sudo change users, unless noNewPrivileges is set" {
    local script='useradd user; echo "user ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/user
        su user -c "id -un; sudo id -un || echo refused"'
    configure '.process.noNewPrivileges = false'
    run_script "$script" --overlay
    assert_output user root
    configure '.process.noNewPrivileges = true'
    run_script "$script" --overlay
    assert_output user refused
}
