#!/usr/bin/env bats
# The AppArmor profile before the parsers of Debian 12 and 13. Nothing is loaded into this machine's kernel.
# shellcheck disable=SC2016,SC2154 # the inner shell expands these; bats sets stderr

load ../e2e/helpers

setup_file() {
    for suite in bookworm trixie; do
        "$REPOSITORY/scripts/in-debian" "$suite" sh -ec 'mount -t tmpfs tmpfs /sys; scripts/install-packages make apparmor'
    done
}

# on SUITE SCRIPT: runs it there, with an /etc/apparmor.d that is thrown away and with `make install` done for
# the prefix /tmp/a b, of a csbx that is an empty file.
on() {
    run --separate-stderr "$REPOSITORY/scripts/in-debian" "$1" bash -ec '
        cp -a /etc/apparmor.d /tmp; mount --bind /tmp/apparmor.d /etc/apparmor.d; mount -t tmpfs tmpfs /sys
        touch /tmp/csbx /tmp/csbx-archive
        make=(make --silent --assume-old=all BUILD=/tmp PREFIX="/tmp/a b" SYSCONFDIR=/tmp/etc)
        "${make[@]}" install >&2
        helper="/tmp/a b/libexec/csbx/csbx-apparmor"
        eval "$0"' "$2" </dev/null
}

@test "Debian 13's parser accepts the profile that make install writes, and make uninstall removes it" {
    on trixie 'file=/etc/apparmor.d/tmp.a.b.bin.csbx
        apparmor_parser --skip-kernel-load --skip-cache $file; apparmor_parser --names $file
        grep -E "^profile|userns," $file; "${make[@]}" uninstall; find /etc/apparmor.d -name "*csbx*"'
    assert_output tmp.a.b.bin.csbx 'profile tmp.a.b.bin.csbx "/tmp/a b/bin/csbx" flags=(unconfined) {' "  userns,"
}

@test "Debian 12's parser does not know the rule, and gets no profile" {
    on bookworm 'find /etc/apparmor.d -name "*csbx*"; apparmor_parser -QK contrib/csbx.apparmor || echo rejected'
    assert_output rejected
    assert_contains "$stderr" "older than 4.0"
}

@test "a build in a checkout gets a profile of its own, for the path behind any symlink" {
    on trixie 'mkdir "/tmp/é&,@2"; ln -s "é&,@2" /tmp/link; "$helper" install /tmp/link/csbx >&2
        grep -ho "\"/tmp/.*csbx\"" /etc/apparmor.d/*csbx | sort'
    assert_output '"/tmp/a b/bin/csbx"' '"/tmp/é&,@2/csbx"'
}

@test "a path that AppArmor would read as a pattern gets no profile" {
    on trixie '"$helper" install "/home/*/csbx" || ls /etc/apparmor.d/*csbx'
    assert_output /etc/apparmor.d/tmp.a.b.bin.csbx
    assert_contains "$stderr" "as a pattern"
}

@test "the profile is loaded and unloaded where AppArmor is running" {
    on trixie 'mkdir /tmp/bin; ln -s /bin/true /tmp/bin/aa-enabled; ln -s /bin/false /tmp/bin/ischroot
        install /dev/stdin /tmp/bin/apparmor_parser <<<"#!/bin/sh
            echo \"\$*\" >>/tmp/calls"
        PATH=/tmp/bin:$PATH; "$helper" install /opt/csbx; "$helper" remove /opt/csbx; tail -n 2 /tmp/calls'
    assert_output "Installed and loaded /etc/apparmor.d/opt.csbx." \
        "--replace --skip-cache /etc/apparmor.d/opt.csbx" "--remove /etc/apparmor.d/opt.csbx"
}
