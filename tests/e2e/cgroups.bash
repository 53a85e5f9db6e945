# For tests of a container's cgroup; load it after helpers. The broker's pid is in $BUNDLE/pid.
# shellcheck disable=SC2016 # the guest's shell expands these

# limit RESOURCES: sets linux.resources to that expression of jq's.
limit() {
    configure ".linux.resources = $1"
}

# host_folder CONTROLLER: where the broker is, in that controller's hierarchy.
host_folder() {
    local memberships
    memberships=/proc/$(<"$BUNDLE/pid")/cgroup
    if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
        echo "/sys/fs/cgroup$(grep -Po '^0::\K.*' "$memberships")"
    else
        echo "/sys/fs/cgroup/$1$(grep -Po "[:,]$1(,[^:]*)?:\\K.*" "$memberships")"
    fi
}

# assert_host_file CONTROLLER V1-FILE=TEXT V2-FILE=TEXT
assert_host_file() {
    local expected=$2 text
    [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || expected=$3
    text=$(<"$(host_folder "$1")/${expected%%=*}")
    [[ $text == "${expected#*=}" ]] || fail "expected $expected, got $text"
}

# assert_guest_sees MEMINFO-KIB NPROC MEMORY.MAX MEMORY.SWAP.MAX CPU.MAX PIDS.MAX
assert_guest_sees() {
    run --separate-stderr csbx exec "$ID" sh -c 'awk "/^MemTotal/ { print \$2 }" /proc/meminfo; nproc
        cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max pids.max' </dev/null
    assert_output "$@"
}
