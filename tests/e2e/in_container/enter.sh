#!/bin/sh
# enter.sh COMMAND...: runs COMMAND as pid 1 of a new pid namespace, with /proc as Docker sets it up: some files
# covered by /dev/null, some directories by an empty tmpfs, and others read-only. EXTRA_MASKS names more files.
set -eu
[ $$ = 1 ] || exec unshare --pid --fork --kill-child --mount-proc "$0" "$@"

for name in acpi asound interrupts kcore keys latency_stats sched_debug scsi timer_list ${EXTRA_MASKS:-}; do
    if [ -d "/proc/$name" ]; then
        mount -t tmpfs -o ro tmpfs "/proc/$name"
    elif [ -e "/proc/$name" ]; then
        mount --bind /dev/null "/proc/$name"
    fi
done
for name in bus fs irq sys sysrq-trigger; do
    [ ! -e "/proc/$name" ] || mount --bind -o ro "/proc/$name" "/proc/$name"
done
exec "$@"
