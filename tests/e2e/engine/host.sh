#!/bin/bash
# A throwaway host on which a container engine can use its default paths and leave the machine as it is.
#
#   host.sh NAME                       makes it, prints the pid of its init, and holds it until input has a line or ends
#   host.sh --enter NAME PID COMMAND   runs a command there, in /run/home
#
# It has the machine's programs, and namespaces of its own. What is written to the folders in LAYERED and EMPTY
# stays in memory, the root of its cgroups is the machine's cgroup NAME, and its only interface is the loopback,
# which also has 192.0.2.1. When its init ends, so does every process in it.
set -euo pipefail
shopt -s nullglob

read -ra LAYERED <<<"${LAYERED_FOLDERS:-/etc /opt /usr/libexec /usr/local /var/lib /var/log}"
if [[ " ${LAYERED[*]} " != *" /etc "* ]]; then
    echo "host.sh: LAYERED_FOLDERS must have /etc, where the host's own files are written" >&2
    exit 1
fi
EMPTY=(/dev/shm /etc/{cni,containerd,docker} /etc/containers/{containers.conf.d,networks}
    /var/lib/{cni,containerd,containers,docker,kubelet})

# Prints a line for each hierarchy of cgroups: its folder, type and options.
hierarchies() {
    awk '$2 ~ "^/sys/fs/cgroup" && $3 ~ /^cgroup/ { print $2, $3, $4 }' /proc/self/mounts
}

# make_cgroup PATH
make_cgroup() {
    local folder file
    while read -r folder _; do
        mkdir "$folder/$1"
        for file in cpuset.cpus cpuset.mems; do
            [[ ! -e $folder/$file ]] || cat "$folder/$file" >"$folder/$1/$file"
        done
    done < <(hierarchies)
}

# join_cgroup PATH
join_cgroup() {
    local folder
    while read -r folder _; do
        echo 0 >"$folder/$1/cgroup.procs"
    done < <(hierarchies)
}

remove_cgroup() {
    local folder
    while read -r folder _; do
        [[ ! -d $folder/$1 ]] || find "$folder/$1" -depth -type d -delete
    done < <(hierarchies)
}

mount_cgroups() {
    local all folder type options
    all=$(hierarchies)
    while read -r folder type options; do
        umount --lazy "$folder"
        mount -t "$type" -o "${options/,release_agent=*,/,}" cgroup "$folder"
    done <<<"$all"
}

mount_folders() {
    local folder layer
    mount -t tmpfs -o mode=755 tmpfs /run
    for folder in "${LAYERED[@]}"; do
        layer=/run/layers/${folder//\//-}
        mkdir -p "$layer"/{upper,work}
        mount -t overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" overlay "$folder"
    done
    for folder in "${EMPTY[@]}"; do
        mkdir -p "$folder"
        mount -t tmpfs -o mode=755 tmpfs "$folder"
    done
    chmod 1777 /dev/shm
    # As under systemd. These mounts have no peers outside.
    mount --make-rshared /
}

configure_network() {
    hostname engine-host
    ip link set lo up
    ip address add 192.0.2.1/32 dev lo
    # Where the machine has no name server that a container can use, engines fall back on public ones.
    rm -f /etc/resolv.conf
    echo "nameserver 192.0.2.1" >/etc/resolv.conf
    printf '127.0.0.1 localhost\n::1 localhost\n192.0.2.1 engine-host\n' >/etc/hosts
}

be_init() {
    local pid state
    read -r pid _ </proc/self/stat
    mount -t proc proc /proc
    mount_cgroups
    # With cgroup v2, a cgroup that has processes cannot pass controllers on.
    make_cgroup init
    join_cgroup init
    mount_folders
    configure_network
    mkdir /run/home
    echo "$pid"
    read -r || true
    # With cgroup v1, a frozen process does not die.
    find /sys/fs/cgroup -name freezer.state | while read -r state; do
        echo THAWED >"$state" || true
    done
}

case $1 in
--init) be_init ;;
--enter)
    join_cgroup "$2/init"
    exec nsenter --target "$3" --cgroup --ipc --mount --net --pid --uts \
        env -i --chdir /run/home HOME=/run/home PODMAN_IGNORE_CGROUPSV1_WARNING=1 \
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${@:4}"
    ;;
*)
    trap 'remove_cgroup "$1"' EXIT
    trap '' INT
    make_cgroup "$1"
    (
        join_cgroup "$1"
        exec unshare --cgroup --ipc --mount --net --pid --uts --propagation private --fork "$0" --init
    )
    ;;
esac
