#!/usr/bin/env bats
# csbx as a stranger gets it. Each test has a throwaway host, on which /usr, /etc and /var are overlays.
# shellcheck disable=SC2016 # the host's shell expands these

load ../e2e/helpers
load ../e2e/engine

setup() {
    rm -rf "$BATS_FILE_TMPDIR/image"
    LAYERED_FOLDERS="/etc /usr /var" start_host
    # Otherwise dpkg would change the machine itself.
    on_host ls -d /run/layers/-{etc,usr,var}
    # Otherwise the package would load its AppArmor profile into the machine's kernel.
    on_host sh -c '[ ! -d /sys/kernel/security/apparmor ] || mount -t tmpfs tmpfs /sys/kernel/security'
    import_image "$IMAGE"
    make_on_host uninstall
    assert_not_installed
}

teardown() {
    stop_host
}

assert_not_installed() {
    capture on_host find /etc/containers /usr/{,local/}{bin,libexec,share/{bash-completion,doc,man}} -name '*csbx*'
    [[ -z $output ]] || fail "expected no trace of csbx, got:" "$output"
}

# assert_works PREFIX
assert_works() {
    capture on_host sh -c 'command -v csbx'
    assert_output "$1/bin/csbx"
    capture on_host csbx check
    assert_status 0
    assert_contains "$output" "ok       archive helper" "ok       sandbox"
    capture on_host csbx 'do' -- python3 -c 'print(6*7)'
    assert_output 42
    capture on_host setpriv --reuid 64321 --regid 64321 --clear-groups csbx 'do' -- python3 -c 'print(6*7)'
    assert_output 42
    on_host csbx rootfs /run/busybox.tar bundle -- /bin/echo hello </dev/null
    capture on_host csbx run bundle/
    assert_output hello
    assert_runtime podman --runtime=csbx run --rm --network none "$IMAGE"
    capture on_host env KEY=the-real-value csbx 'do' --secret KEY@a.test -- sh -c 'printf %.4s "$KEY"'
    assert_output csbx
    local call='{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}'
    assert_contains "$(on_host csbx mcp <<<"$call")" "one Linux sandbox"
    capture on_host csbx serve --help
    assert_contains "$output" --listen
    on_host test -s "$1/share/bash-completion/completions/csbx"
    on_host sh -c 'zcat -f "$0"/share/man/man1/csbx.1* | grep -q "^.TH CSBX"' "$1"
}

@test "the package installs, works, and is purged without a trace" {
    write_on_host /run/csbx.deb <"$(dirname "$CSBX")/csbx_${VERSION}_amd64.deb"
    # Slim systems tell dpkg to leave documentation out.
    on_host dpkg --path-include='*' --install /run/csbx.deb </dev/null
    capture on_host dpkg-query --show --showformat '${Depends}' csbx
    assert_contains "$output" libarchive libc6 libmicrohttpd libnettle libssl zlib
    capture on_host grep -c '^======== ' /usr/share/doc/csbx/copyright
    assert_output 6
    assert_works /usr
    on_host dpkg --purge csbx </dev/null
    assert_not_installed
}

@test "make install from a clone works once the clone is gone, and make uninstall undoes it" {
    on_host git config --global --add safe.directory '*'
    on_host git clone --quiet "file://$REPOSITORY" clone
    # shellcheck disable=SC2034 # for on_host
    local TIME_LIMIT=(timeout --foreground 1200)
    on_host env MAKEFLAGS="${MAKEFLAGS:-}" make --silent -C clone -j"$(nproc)" install </dev/null
    on_host rm -r clone
    assert_works /usr/local
    make_on_host uninstall
    assert_not_installed
}
