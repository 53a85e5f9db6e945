#!/bin/bash
# testbed.sh ROOT SHARED: makes two network namespaces joined by a veth, prints the pid of a process in each
# (the container's, then the peer's), and holds them until its input has a line or ends. They have no name and
# no tie to the caller's own namespace, so nothing outlives it.
#
#   container  eth0  192.0.2.2     2001:db8::2    with default routes through the peer
#   peer       eth0  192.0.2.1     2001:db8::1
#              lo    198.51.100.1  2001:db8:1::1  which only those routes reach
#
# The peer also has a pid namespace, and the read-only ROOT with SHARED on /srv and this folder on /mnt. To run a
# program there: nsenter --target PID --net --pid --mount --root --wd COMMAND...
set -euo pipefail

# configure_interface NUMBER: prints commands for ip.
configure_interface() {
    echo "link set lo up"
    echo "link set eth0 addrgenmode none"
    echo "address add 192.0.2.$1/24 dev eth0"
    echo "address add 2001:db8::$1/64 dev eth0 nodad"
    echo "address add fe80::$1/64 dev eth0 nodad"
    echo "link set eth0 up"
}

join_namespaces() {
    local container=/proc/$1/ns/net
    ip link add name eth0 type veth peer name eth0 netns "$container"
    ip -batch - <<END
$(configure_interface 1)
address add 198.51.100.1/32 dev lo
address add 2001:db8:1::1/128 dev lo nodad
END
    nsenter --net="$container" ip -batch - <<END
$(configure_interface 2)
route add default via 192.0.2.1
route add default via 2001:db8::1
END
    # The kernel notes a carrier up to a second late, unless it is asked about the interface.
    until [[ $(ip link show eth0; nsenter --net="$container" ip link show eth0) == *"state UP"*"state UP"* ]]; do
        sleep 0.02
    done
}

mount_root() {
    local root=$1 shared=$2
    mount --bind -o ro "$root" "$root"
    mount --rbind /dev "$root/dev"
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/tmp"
    mount --bind "$shared" "$root/srv"
    mount --bind -o ro "$(dirname "$0")" "$root/mnt"
}

hold_peer() {
    local container=$1 root=$2 shared=$3 peer
    read -r peer _ </proc/self/stat
    join_namespaces "$container"
    mount_root "$root" "$shared"
    # shellcheck disable=SC2016 # for the inner shell, which also reaps orphans
    exec chroot "$root" bash -c 'cd /tmp; echo "$0"; read -r || true' "$container $peer"
}

case $1 in
--container) unshare --net --mount --pid --fork --kill-child "$0" --peer $$ "${@:2}" ;;
--peer) hold_peer "${@:2}" ;;
*) exec unshare --net "$0" --container "$@" ;;
esac
