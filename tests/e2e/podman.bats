#!/usr/bin/env bats
# Podman, with csbx named as its runtime.
# shellcheck disable=SC2016 # the scripts are for the guest's shell

load helpers
load engine

setup_file() {
    start_host
    import_image "$IMAGE"
}

teardown_file() {
    stop_host
}

teardown() {
    [[ -z ${STARTED:-} ]] || podman rm --all --force --time 0 >/dev/null
}

# once OPTION... IMAGE COMMAND...: a bridge takes time to set up, so only the tests that need one have it.
once() {
    podman run --rm --network none "$@"
}

# start NAME OPTION... IMAGE COMMAND...: returns once it has printed "ready".
start() {
    STARTED=yes
    podman run --detach --name "$@" >/dev/null
    eventually prints ready podman logs "$1"
}

# start_idle [OPTION...]: its name is "idle".
start_idle() {
    start idle --network none "$@" "$IMAGE" "${IDLE[@]}"
}

# assert_inspected NAME TEMPLATE VALUE
assert_inspected() {
    capture podman inspect --format "$2" "$1"
    assert_output "$3"
}

@test "podman finds the runtime by name after make install, and make uninstall leaves no file" {
    assert_runtime podman --runtime="$RUNTIME" run --rm --network none "$IMAGE"

    local stage=$BATS_TEST_TMPDIR/stage
    make_on_host install DESTDIR="$stage" PREFIX=/usr
    grep -qF '["/usr/bin/csbx"]' "$stage"/etc/containers/containers.conf.d/*csbx.conf
    capture "$stage/usr/bin/csbx" changes --help
    assert_status 0
    make_on_host uninstall DESTDIR="$stage" PREFIX=/usr
    [[ -z $(find "$stage" -type f) ]]
}

@test "podman passes csbx its own flags, by --runtime-flag or by a wrapper" {
    only_for_csbx
    make_wrapper
    assert_guarded podman --runtime-flag policy=/etc/csbx/policy.json run --rm --network none "$IMAGE"
    printf '[engine.runtimes]\ncsbx-guarded = ["/usr/local/bin/csbx-guarded"]\n' |
        write_on_host /etc/containers/containers.conf.d/60-guarded.conf
    start_idle --runtime csbx-guarded
    podman restart idle
    assert_guarded podman exec idle
}

@test "podman run exits with the workload's status, or with 126 or 127 if it cannot start" {
    capture once "$IMAGE" sh -c 'echo out; echo err >&2; exit 42'
    assert_status 42
    [[ $output == out && $stderr == err ]]
    capture once "$IMAGE" /etc/passwd
    assert_status 126
    run -127 once "$IMAGE" missing
    assert_contains "$output" missing "executable file not found"
}

@test "podman run -i passes input and its end" {
    run --separate-stderr once -i "$IMAGE" sha256sum < <(seq 100000)
    assert_output "$(seq 100000 | sha256sum)"
}

@test "podman run -it and exec -it give a terminal that follows a resize" {
    local resize=(on_host python3 "$BATS_TEST_DIRNAME/engine/resize.py" podman)
    capture "${resize[@]}" run --rm --network none -it "$IMAGE" sh
    assert_output "status 7"
    start_idle
    capture "${resize[@]}" exec -it idle sh
    assert_output "status 7"
}

@test "podman run takes -v, --read-only, --tmpfs, --user and --init" {
    local shared=$BATS_TEST_TMPDIR/shared
    mkdir -m 777 "$shared"
    echo from-host >"$shared/in"
    capture once -v "$shared:/rw" -v "$shared:/ro:ro" -v named:/named:U --read-only --tmpfs /scratch:mode=1777 \
        --user 1234:5678 --init "$IMAGE" sh -c '
        cat /ro/in
        echo from-guest >/rw/out
        touch /named/kept /scratch/file
        touch /ro/file /file 2>&1
        echo $(id -u):$(id -g) $PPID $(cat /proc/1/comm)'
    assert_output from-host "touch: /ro/file: Read-only file system" "touch: /file: Read-only file system" \
        "1234:5678 1 podman-init"
    [[ $(<"$shared/out") == from-guest && $(stat -c %u:%g "$shared/out") == 1234:5678 ]]
    on_host test -e /var/lib/containers/storage/volumes/named/_data/kept
}

@test "podman's overlay volumes and image mounts work" {
    echo from-host >"$BATS_TEST_TMPDIR/file"
    start_idle -v "$BATS_TEST_TMPDIR:/overlaid:O" --mount "type=image,src=$IMAGE,dst=/image"
    capture podman exec idle sh -c 'echo more >>/overlaid/file; ls /image/bin/sh; ! touch /image/new'
    assert_output /image/bin/sh
    capture podman exec idle cat /overlaid/file
    assert_output from-host more
    [[ $(<"$BATS_TEST_TMPDIR/file") == from-host ]]
}

@test "podman publishes a port of the default bridge, over the packet link" {
    start web -p 8080:80 "$IMAGE" sh -c "$(serve_script 80 published)"
    capture fetch "$HOST_ADDRESS:8080"
    assert_output published
    is_csbx || return 0
    capture podman exec web cat /proc/net/csbx_packet
    assert_status 0
    grep -qE '^segments_in +[1-9]' <<<"$output" || fail "nothing came over the packet link:" "$output"
}

@test "podman's containers find each other by name" {
    podman network create shared
    start web --network shared "$IMAGE" sh -c "$(serve_script 80 by-name)"
    capture podman run --rm --network shared "$IMAGE" wget -q -O - http://web/
    assert_output by-name
}

@test "podman's --network none has only a loopback, and --network host shares the host's" {
    start web --network host "$IMAGE" sh -c "$(serve_script 127.0.0.1:8081 on-host)"
    capture fetch 127.0.0.1:8081
    assert_output on-host
    capture podman run --rm --network host "$IMAGE" wget -q -O - http://127.0.0.1:8081/
    assert_output on-host
    capture once "$IMAGE" sh -c 'ls /sys/class/net; ! wget -q http://127.0.0.1:8081/ 2>&1'
    assert_output lo "wget: can't connect to remote host (127.0.0.1): Connection refused"
}

@test "a container can join another's network, and a network can be connected late" {
    podman network create late
    start web "$IMAGE" sh -c "$(serve_script 80 relayed)"
    capture podman run --rm --network container:web "$IMAGE" wget -q -O - http://127.0.0.1/
    assert_output relayed
    podman network connect late web
    capture podman run --rm --network late "$IMAGE" wget -q -O - http://web/
    assert_output relayed
}

@test "podman exec takes input, a user, variables and a folder, and reports statuses" {
    start_idle
    run --separate-stderr podman exec -i -u nobody -e NAME=value -w /etc idle \
        sh -c 'echo $(cat) $(id -un) $NAME $PWD $(cat /proc/1/comm)' <<<input
    assert_output "input nobody value /etc sh"
    capture podman exec idle sh -c 'kill -KILL $$'
    assert_status 137
    capture podman exec idle /etc/passwd
    assert_status 126
    run -127 podman exec idle missing
}

@test "podman stop, start, restart, kill and logs" {
    start_idle
    podman stop idle
    assert_inspected idle '{{.State.Status}} {{.State.ExitCode}}' "exited 3"
    podman start idle
    eventually prints $'ready\nready' podman logs idle
    podman restart idle
    eventually prints $'ready\nready\nready' podman logs idle
    podman kill idle
    capture podman wait idle
    assert_output 137
    capture podman logs idle
    assert_output ready ready ready
}

@test "podman's health checks, attach and restart policies work" {
    start worker --network none -i --health-cmd 'test -e /healthy' --health-interval disable --restart on-failure:1 \
        "$IMAGE" sh -c 'test -e /healthy && echo again && exit; echo ready; read -r line; echo got $line; exit 4'
    run -1 podman healthcheck run worker
    podman exec worker touch /healthy
    podman healthcheck run worker
    run podman attach worker <<<line
    assert_contains "$output" "got line"
    eventually prints again podman logs worker
}

@test "podman runs Debian's programs, with --sysctl, --cap-add and --privileged" {
    local root
    root=$("$REPOSITORY/rootfs-tools/debian-rootfs")
    capture once --sysctl net.core.somaxconn=77 --cap-add SYS_ADMIN --rootfs "$root:O" bash -ec '
        python3 -c "import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))"
        useradd somebody && su somebody -c "id -un"
        hostname renamed && hostname
        cat /proc/sys/net/core/somaxconn'
    assert_output "[1, 2]" somebody renamed 77
    capture once --privileged --systemd always "$IMAGE" grep CapEff /proc/self/status
    assert_output "$(grep CapEff /proc/self/status)"
}

@test "podman pause stops the workload until unpause" {
    local ticks=$BATS_TEST_TMPDIR/ticks before
    start ticker --network none -v "$BATS_TEST_TMPDIR:/mnt" "$IMAGE" \
        sh -c 'echo >/mnt/ticks; echo ready; while usleep 20000; do echo >>/mnt/ticks; done'
    podman pause ticker
    before=$(wc -l <"$ticks")
    assert_inspected ticker '{{.State.Status}}' paused
    sleep 0.3
    [[ $(wc -l <"$ticks") == "$before" ]]
    podman unpause ticker
    eventually awk -v before="$before" 'END { exit NR <= before }' "$ticks"
}

@test "podman top and stats show the workload" {
    start_idle -m 64m
    capture podman top idle args
    assert_status 0
    assert_contains "$output" "sleep 600"
    capture podman stats --no-stream --format '{{.MemUsage}} {{.PIDs}}' idle
    assert_status 0
    [[ $output =~ ^[1-9][0-9.]*[kM]B\ /\ 67.11MB\ [1-9][0-9]*$ ]] || fail "got: $output"
}

@test "podman cp works both ways while running, and diff and commit see the guest's changes" {
    start_idle -v copied:/volume
    echo inward >"$BATS_TEST_TMPDIR/in"
    podman cp "$BATS_TEST_TMPDIR/in" idle:/root/in
    podman cp "$BATS_TEST_TMPDIR/in" idle:/volume/in
    podman exec idle sh -c 'cat /root/in /volume/in >/root/out; cp /root/out /volume; rm /bin/vi'
    podman cp idle:/root/out "$BATS_TEST_TMPDIR/from-root"
    podman cp idle:/volume/out "$BATS_TEST_TMPDIR/from-volume"
    capture cat "$BATS_TEST_TMPDIR"/from-{root,volume}
    assert_output inward inward inward inward

    capture podman diff idle
    assert_contains "$output" "A /root/out" "D /bin/vi"
    podman commit --quiet idle localhost/committed
    capture once localhost/committed sh -c 'cat /root/out; test ! -e /bin/vi'
    assert_output inward inward
}

@test "podman's -m kills the greedy process alone, and OOMKilled is reported" {
    STARTED=yes
    local greedy='dd if=/dev/zero of=/dev/null bs=200M count=1'
    capture podman run --name survivor --network none -m 48m --memory-swap 48m "$IMAGE" \
        sh -c "$greedy; echo \$?"
    assert_output 137
    on_host rm -f oom
    capture podman run --name greedy --network none -m 48m --memory-swap 48m "$IMAGE" sh -c "exec $greedy"
    assert_status 137
    # Whatever the runtime, podman before 5.0 misses conmon's report, which is a file in the working folder.
    if [[ $(podman --version) == "podman version "[34].* ]]; then
        on_host test -e oom
    else
        assert_inspected greedy '{{.State.OOMKilled}}' true
    fi
}

@test "podman's --pids-limit fails a fork, and update changes the limits" {
    capture once --pids-limit 10 "$IMAGE" sh -c 'for i in $(seq 20); do sleep 60 & echo $i; done'
    [[ ${lines[-1]} == 9 ]] || fail "expected 9 children beside the shell, got:" "$output" "$stderr"
    assert_contains "$stderr" "can't fork: Resource temporarily unavailable"

    start_idle -m 48m --memory-swap 48m
    podman update -m 256m --memory-swap 256m idle
    capture podman exec idle sh -c 'dd if=/dev/zero of=/dev/null bs=100M count=1 &&
        cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes | head -1'
    assert_output 268435456
}

@test "podman runs a container with --cgroups=disabled" {
    only_for_csbx
    start_idle --cgroups=disabled
    assert_runtime podman exec idle
    capture on_host cat "/proc/$(podman inspect --format '{{.State.Pid}}' idle)/cgroup"
    assert_output "$(on_host cat /proc/self/cgroup)"
    podman stop idle
    assert_inspected idle '{{.State.ExitCode}}' 3
}

@test "the members of a podman pod talk over localhost, and share a published port" {
    podman pod create --name pod -p 8082:81
    start private --pod pod "$IMAGE" sh -c "$(serve_script 127.0.0.1:80 private)"
    start public --pod pod "$IMAGE" sh -c "$(serve_script 81 public)"
    capture podman exec public wget -q -O - http://127.0.0.1:80/
    assert_output private
    capture podman exec private wget -q -O - http://localhost:81/
    assert_output public
    capture fetch "$HOST_ADDRESS:8082"
    assert_output public
    podman pod rm --force --time 0 pod
}

@test "podman build runs RUN steps, and stops at one that fails" {
    cat >"$BATS_TEST_TMPDIR/Containerfile" <<END
FROM $IMAGE
RUN mkdir /made && ls /proc/net/ >/made/net && chown nobody /made && rm /bin/vi
RUN --mount=type=bind,target=/context --mount=type=cache,target=/cache cp /context/Containerfile /cache
USER nobody
RUN id -un >/made/user
END
    podman build --quiet --pull-never --tag localhost/built "$BATS_TEST_TMPDIR"
    capture once localhost/built sh -c 'cat /made/user; stat -c %U /made/user; test ! -e /bin/vi'
    assert_output nobody nobody
    ! is_csbx || once localhost/built grep -q csbx_packet /made/net

    echo "RUN exit 9" >>"$BATS_TEST_TMPDIR/Containerfile"
    capture podman build --quiet --pull-never --network none "$BATS_TEST_TMPDIR"
    assert_status 9
}

@test "podman works for an ordinary user" {
    on_host sh -ec 'useradd --no-log-init --uid 4321 --create-home --home-dir /run/csbx-tester csbx-tester
        install -d -o csbx-tester -m 700 /run/user/4321'
    podman() {
        on_host setpriv --reuid csbx-tester --regid csbx-tester --init-groups \
            env HOME=/run/csbx-tester XDG_RUNTIME_DIR=/run/user/4321 podman --storage-driver vfs \
            --root /run/csbx-tester/storage --runroot /run/user/4321/containers "$@"
    }
    import_image "$IMAGE"
    assert_runtime once "$IMAGE"
    capture once --userns keep-id -v /run/csbx-tester:/mnt "$IMAGE" sh -c 'id -u; touch /mnt/made'
    assert_output 4321
    [[ $(on_host stat -c %U /run/csbx-tester/made) == csbx-tester ]]

    start web --network host "$IMAGE" sh -c "$(serve_script 127.0.0.1:8083 rootless)"
    capture fetch 127.0.0.1:8083
    assert_output rootless
    capture podman exec -u nobody web id -u
    assert_output 65534
    podman stop web
    assert_inspected web '{{.State.ExitCode}}' 3
}
