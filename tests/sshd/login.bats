#!/usr/bin/env bats
# OpenSSH's server, which from 10.4 on accepts no login unless it can install its seccomp filter. $SSH_ROOT is a
# root that has the server and the client. Both run in one sandbox, which has only a loopback.
# shellcheck disable=SC2016,SC2154 # for the guest's shell; the helpers set variables

load ../e2e/helpers

setup() {
    busybox_bundle
    configure --arg root "$SSH_ROOT" '.root = {path: $root, readonly: false} | .process.cwd = "/tmp"'
    add_mount tmpfs tmpfs /run mode=755
    grant_docker_capabilities
}

@test "a user logs in to sshd, whose unprivileged child runs under its own filter" {
    local platform
    for platform in seccomp ptrace; do
        run_script 'set -e
            useradd --create-home --password "*" guest
            mkdir /run/sshd
            ssh-keygen -q -t ed25519 -N "" -f host
            ssh-keygen -q -t ed25519 -N "" -f key
            install -m 644 key.pub /run/authorized
            echo "[127.0.0.1]:2222 $(cat host.pub)" >known
            /usr/sbin/sshd -f /dev/null -h /tmp/host -E /tmp/log -o ListenAddress=127.0.0.1:2222 \
                -o AuthorizedKeysFile=/run/authorized -o LogLevel=DEBUG3
            ssh -F /dev/null -i key -p 2222 -o UserKnownHostsFile=known -o BatchMode=yes -o ConnectionAttempts=20 \
                guest@127.0.0.1 id -un || cat log >&2
            grep -c "attaching seccomp filter" log
            ! grep -i "seccomp.*\(fail\|invalid\)" log' --platform=$platform --overlay
        assert_output $'guest\n1'
    done
}
