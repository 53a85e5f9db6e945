# Shared by the tests of the container engines. Each file has one host, as engine/host.sh describes, with csbx
# put there by `make install` and a busybox image. RUNTIME=runc runs the same tests with runc, which checks them.
# shellcheck disable=SC2034 # the tests use these variables

RUNTIME=${RUNTIME:-csbx}
IMAGE=localhost/busybox:test
HOST_SCRIPT=$REPOSITORY/tests/e2e/engine/host.sh
HOST_ADDRESS=192.0.2.1

# For a container that waits. As pid 1, a plain sleep would ignore SIGTERM.
IDLE=(sh -c 'trap "exit 3" TERM; echo ready; sleep 600 & wait')

# serve_script PORT TEXT: prints a script that answers HTTP requests to that port, or address and port.
serve_script() {
    echo "mkdir /tmp/www; echo $2 >/tmp/www/index.html; httpd -p $1 -h /tmp/www; ${IDLE[2]}"
}

on_host() {
    "${TIME_LIMIT[@]}" "$HOST_SCRIPT" --enter "$HOST_NAME" "$HOST_PID" "$@" 3>&-
}

# write_on_host PATH: from standard input.
write_on_host() {
    on_host install -D -m 644 /dev/stdin "$1"
}

# start_daemon NAME COMMAND...: it ends with the host. Its output is in /run/NAME.log there.
start_daemon() {
    # shellcheck disable=SC2016 # for the inner shell
    on_host setsid --fork sh -c 'exec "$@" >"/run/$0.log" 2>&1' "$@" </dev/null
}

# make_on_host TARGET [VARIABLE=VALUE...]: builds nothing, so that it is $CSBX that is installed.
# The host shares the machine's kernel, whose AppArmor profiles must stay as they are.
make_on_host() {
    on_host make --silent -C "$REPOSITORY" --assume-old=all BUILD="$(dirname "$CSBX")" APPARMOR=no "$@"
}

# For setup_file.
start_host() {
    export HOST_NAME=csbx-test-host-$$ HOST_PID
    coproc HOLDER { exec "$HOST_SCRIPT" "$HOST_NAME" 3>&-; }
    read -r -t 60 HOST_PID <&"${HOLDER[0]}"
    make_on_host install

    write_on_host /etc/containers/storage.conf <<END
[storage]
driver = "overlay"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
END
    # Podman's own ulimits need CAP_SYS_RESOURCE, and the host has no systemd.
    write_on_host /etc/containers/containers.conf <<END
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "$RUNTIME"
[network]
network_backend = "netavark"
END
    "$REPOSITORY/rootfs-tools/busybox-bundle" "$BATS_FILE_TMPDIR/image"
    tar -C "$BATS_FILE_TMPDIR/image/rootfs" -c . | write_on_host /run/busybox.tar
}

# For teardown_file.
stop_host() {
    local holder=${HOLDER_PID:-}
    [[ -n $holder ]] || return 0
    echo >&"${HOLDER[1]}"
    wait "$holder"
}

podman() {
    on_host podman "$@"
}

# import_image NAME [OPTION...]: into podman's store.
import_image() {
    podman import --quiet --change ENV=PATH=/bin "${@:2}" /run/busybox.tar "$1" >/dev/null
}

# link_programs FOLDER: puts them on the host's PATH.
link_programs() {
    [[ -d $1 ]] && on_host ln -sf "$1"/* /usr/local/bin
}

# Copies a file of contrib's, which names csbx's path, so that it names $RUNTIME's.
for_runtime() {
    sed "s|/usr/local/bin/csbx|$(on_host sh -c "command -v $RUNTIME" </dev/null)|"
}

# Makes /usr/local/bin/csbx-guarded, a wrapper as the docs describe. Its policy denies /etc/group.
make_wrapper() {
    echo '{"version": 1, "deny-path": ["/etc/group"]}' | write_on_host /etc/csbx/policy.json
    write_on_host /usr/local/bin/csbx-guarded <<'END'
#!/bin/sh
exec /usr/local/bin/csbx --platform=ptrace --policy /etc/csbx/policy.json "$@"
END
    on_host chmod +x /usr/local/bin/csbx-guarded
}

# assert_guarded COMMAND...: the command runs its arguments in a container, which must have that policy.
assert_guarded() {
    capture "$@" sh -c 'head -c 5 /etc/passwd; ! cat /etc/group 2>&1'
    assert_output "root:cat: can't open '/etc/group': Permission denied"
}

start_containerd() {
    start_daemon containerd containerd
    eventually on_host test -S /run/containerd/containerd.sock
}

# capture COMMAND...: sets status, output and stderr.
capture() {
    run --separate-stderr "$@" </dev/null
}

# prints TEXT COMMAND...: for `eventually`.
prints() {
    [[ $("${@:2}" 2>&1) == *"$1"* ]]
}

# fetch ADDRESS:PORT: from the host.
fetch() {
    on_host busybox wget -q -O - "http://$1/"
}

is_csbx() {
    [[ $RUNTIME == csbx ]]
}

only_for_csbx() {
    is_csbx || skip "$RUNTIME has no such thing"
}

# assert_runtime COMMAND...: the command runs its arguments in a container, which must be one of $RUNTIME's.
assert_runtime() {
    capture "$@" ls /proc/net/
    assert_status 0
    local found=runc
    [[ $output != *csbx_packet* ]] || found=csbx
    [[ $found == "$RUNTIME" ]] || fail "expected a container of $RUNTIME's, got one of $found's"
}
