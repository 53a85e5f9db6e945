#!/usr/bin/env bats
# /proc and /sys, as the usual tools read them.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers

setup() {
    debian_bundle
}

@test "ps shows the sandbox's processes and no others" {
    run_script 'setpriv --reuid=65534 sleep 20 &
        until ps -o stat=,comm= $! | grep -q "^S.* sleep"; do :; done
        ps -eo ppid=,user=,stat=,comm= >list; xargs -L1 <list'
    assert_output "0 root Ss sh" "1 nobody S sleep" "1 root R ps"
}

@test "ps gives a process's age" {
    run_script 'sleep 1; echo $(ps -o etimes= -p 1)'
    assert_status 0
    ((output >= 1 && output < 60))
}

@test "top counts the tasks and sees a busy one" {
    run_script 'yes >/dev/null & top -bn2 -d0.5 >screen; grep Tasks: screen | tail -1 | cut -d, -f1 | xargs
        awk "\$NF == \"yes\" { busy = \$9 > 0 } END { print busy }" screen'
    assert_output "Tasks: 3 total" 1
}

@test "free, nproc and lscpu give the machine's figures" {
    local script='free | awk "/Mem:/ { print \$2 }"; nproc --all; lscpu -p=cpu,core,socket | grep -v "^#"'
    run_script "$script"
    assert_output "$(sh -c "$script")"
}

@test "df and findmnt list the mounts" {
    add_mount tmpfs tmpfs "/tmp/with space" size=3m noexec
    run_script 'df --output=fstype,size,target | grep space | xargs; findmnt -no VFS-OPTIONS "/tmp/with space"'
    assert_output "tmpfs 3072 /tmp/with space" "rw,noexec,relatime"
}

@test "lsof finds who has a file open" {
    run_script 'exec 7>held; lsof -a -p 1 -d cwd,txt,7 -F fan | xargs; lsof -t held 7>&-; lsof -p 1 | grep -c "mem .*/libc.so.6"'
    assert_output "p1 fcwd a n/tmp ftxt a n/usr/bin/dash f7 aw n/tmp/held" 1 1
}

@test "lsns finds one namespace of each kind" {
    run_script 'lsns -no type | sort | xargs'
    assert_output "cgroup ipc mnt net pid time user uts"
}

@test "psutil describes a process and the system" {
    set_command python3 /mnt/survey.py
    run_bundle
    assert_output "sleep ['sleep', '20'] {'KEY': 'value'} /usr/bin/sleep /tmp root" "['/tmp/held'] True 1" \
        "True True True" "True True True True ['lo'] True"
}

@test "every file can be read, and none shows a path or the name of the host" {
    set_command python3 /mnt/dump.py
    csbx run "$BUNDLE" </dev/null >"$BATS_TEST_TMPDIR/dump"
    local part
    for part in " /tmp/mapped" " /mnt/dump.py" " /memfd:own (deleted)" " /usr/lib/x86_64-linux-gnu/libc.so.6"; do
        grep -qE "^[0-9a-f]+-[0-9a-f]+ .*${part//(/\\(}" "$BATS_TEST_TMPDIR/dump" || fail "not mapped: $part"
    done
    run grep -F -e "$DEBIAN_ROOT" -e "$REPOSITORY" -e "$BATS_TEST_TMPDIR" -e "$(uname -r)" -e stub "$BATS_TEST_TMPDIR/dump"
    assert_status 1
}

@test "masked paths are empty and settings cannot be written" {
    configure '.linux.maskedPaths += ["/proc/cpuinfo", "/proc/sys/kernel/random"] | .linux.readonlyPaths = []'
    run_script 'wc -c </proc/cpuinfo; ls /proc/sys/kernel/random | wc -l; echo x 2>&1 >/proc/sys/kernel/hostname; :'
    assert_output 0 0 "sh: 1: cannot create /proc/sys/kernel/hostname: Permission denied"
}

@test "config.gz is a gzip file of the stated size that tells what guests can use" {
    run_script 'zgrep -E "_(EVENTFD|USER_NS)\b" /proc/config.gz; gzip -t /proc/config.gz && echo whole
        test "$(stat -c %s /proc/config.gz)" = "$(cat /proc/config.gz | wc -c)" && echo sized'
    assert_output CONFIG_EVENTFD=y "# CONFIG_USER_NS is not set" whole sized
}

@test "sysctl lists every setting, and those about namespaces tell that none can be made" {
    run_script 'sysctl -a >all; grep -E "^(user.max_user_namespaces|kernel.randomize_va_space) " all
        unshare -U true 2>/dev/null || echo refused'
    assert_output "kernel.randomize_va_space = 2" "user.max_user_namespaces = 0" refused
}

@test "lscpu finds every processor in one NUMA node" {
    run_script 'lscpu -p=node | grep -v "^#" | sort -u; cmp /sys/devices/system/node/node0/cpulist /sys/devices/system/cpu/online'
    assert_output 0
}

@test "ss lists each kind of socket with its queues, and nstat counts the connection" {
    run_script 'python3 /mnt/sockets.py "ss -Han >list; ss -Htni sport = :7000 | grep -o bytes_received:3" 2>&1
        awk "{ print \$1, \$2 (\$1 == \"udp\" || \$1 == \"nl\" ? \"\" : \" \" \$3) }" list | sort
        nstat -as TcpActiveOpens | awk "/^Tcp/ { print \$2 }"'
    assert_output bytes_received:3 "nl UNCONN" "tcp ESTAB 0" "tcp ESTAB 3" "tcp LISTEN 0" "u_str ESTAB 0" "u_str ESTAB 5" "udp UNCONN" 1
}
