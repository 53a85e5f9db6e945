#!/usr/bin/env bats
# What the sentry puts into a snapshot, and what a copy or a rollback shows of it.
# shellcheck disable=SC2016,SC2034 # the sandbox expands these; the helpers use DO_FLAGS

load helpers
load 'do'
load lasting
load changes

teardown() {
    down_all
}

# Makes `project`, and sets COW to the options that show it at /work and this file's programs at /tests.
prepare() {
    in_project "${1:-true}"
    mkdir tests
    cp "$BATS_TEST_DIRNAME"/{snapshot_files/*,changes/operations.py} tests
    COW=(--cow project:/work --ro tests:/tests)
}

# step SANDBOX SCRIPT
step() {
    run_lasting exec "$1" -- sh -ec "$2"
    assert_status 0
}

# in_copy SNAPSHOT SCRIPT [OPTION...]
in_copy() {
    run_lasting 'do' --from "$1" "${COW[@]}" "${@:3}" -- sh -ec "$2"
}

snapshot() {
    lasting_csbx snapshot create "$@" </dev/null
}

rollback() {
    lasting_csbx rollback "$@" </dev/null
}

# SEEDS multiplies the count, and FIRST_SEED chooses others.
seeded() {
    prepare
    find_lasting_places
    run "${AS_CALLER[@]}" env PATH=/usr/bin:/bin python3 -B tests/seeded.py $((${FIRST_SEED:-1} + CALLER_ID)) \
        $((2 * ${SEEDS:-1})) "$DO_CSBX" "${EXTRA_FLAGS[@]}" --root "$LASTING_STATE" 3>&-
    assert_output held
}

@test "after random operations, copies and rollbacks have every attribute, over chains too, and --apply works" {
    for_each_caller seeded
}

@test "sockets, huge holes, large attributes and very deep moved folders are restored" {
    call_as user
    prepare 'mkdir moved; echo text >moved/file; touch linked'
    up dev "${COW[@]}"
    local expected=('1099511627776 end 65536' 'text True True')
    step dev 'python3 /tests/odd.py make'
    assert_output "${expected[@]}"
    snapshot dev first
    rollback dev first
    snapshot dev second
    in_copy second 'python3 /tests/odd.py show'
    assert_output "${expected[@]}"
}

busy_writers() {
    prepare
    up dev "${COW[@]}"
    step dev 'timeout 60 python3 /tests/busy.py write >/tmp/log 2>&1 &
        until [ -e /tmp/ready ]; do sleep 0.02; done'
    local name
    snapshot dev one
    snapshot dev two &
    snapshot dev three
    wait $!
    step dev 'cat /tmp/log'
    assert_equal "$output" ''
    lasting_csbx down dev
    for name in one two three; do
        in_copy $name 'python3 /tests/busy.py check'
        assert_status 0
    done
}

@test "a snapshot is of one instant, while a database, mappings and large writes are busy" {
    call_as root
    busy_writers
    call_as user
    DO_FLAGS=(--platform=ptrace)
    busy_writers
}

# The KiB in files that no other snapshot shares.
unshared_kib() {
    find "$STORE/snapshots/$1/" -name '*.data' -links 1 -printf '%k\n' | awk '{ sum += $1 } END { print sum + 0 }'
}

@test "a snapshot writes only new bytes, also in a copy, and those do not count against --disk" {
    call_as user
    prepare
    up dev "${COW[@]}"
    step dev 'cd /tmp; head -c 4M /dev/urandom >large; head -c 4M /dev/urandom | split -b 16K; cat large x* | cksum'
    local sum=$output
    snapshot dev first
    step dev 'cd /tmp; chmod 600 large; mv xaa xaa0; echo new >new'
    snapshot dev second
    assert_equal "$(unshared_kib second)" 4
    up copy --from second "${COW[@]}" --disk 1M
    step copy 'cd /tmp; head -c 500K /dev/zero >own; ! (echo >>large) 2>/dev/null; cat large x* | cksum'
    assert_output "$sum"
    snapshot copy third
    assert_equal "$(unshared_kib third)" 500
}

@test "programs run from a snapshot, and earlier mappings show a file's first write" {
    call_as user
    prepare
    up dev "${COW[@]}"
    step dev 'cd /tmp; cp /bin/echo .; echo old >small; { echo old; head -c 1M /dev/urandom; } >large'
    snapshot dev first
    local platform
    for platform in seccomp ptrace; do
        DO_FLAGS=("--platform=$platform")
        in_copy first '/tmp/echo runs; python3 /tests/mapped.py /tmp/small /tmp/large'
        assert_output runs 'old new' 'old new'
    done
}

@test "a copy has the job's edits of generated files, and otherwise its own accounts and no trace of mounts" {
    call_as root
    prepare
    up dev "${COW[@]}" --rw project:/shared/project --user 1234:1234
    run_lasting exec --user 0 dev -- sh -ec 'echo edited >/etc/hosts; rm /etc/resolv.conf; rmdir /var/tmp'
    snapshot dev first
    local script='cat /etc/hosts; test ! -e /etc/resolv.conf; test ! -e /var/tmp; grep -o "^user:x:[0-9]*" /etc/passwd
        stat -c %u ~; ls -d /shared 2>/dev/null || true'
    in_copy first "$script" --user 4321:4321
    assert_output edited user:x:4321 4321
    run_lasting exec --user 0 dev -- sh -ec 'echo later | tee /etc/hosts /etc/resolv.conf /etc/passwd'
    rollback dev first
    step dev "$script"
    assert_output edited user:x:1234 1234 /shared
}

@test "the new sandbox's rules cover a snapshot's files, even moved ones, and keep them out of its snapshots" {
    call_as user
    prepare 'mkdir private other; echo key | tee private/key token other/public'
    up dev "${COW[@]}"
    step dev 'cd /work; mv private moved; mv token alias; mv other fine; echo needle >/tmp/secret; echo hay >/tmp/plain'
    snapshot dev first
    up copy --from first "${COW[@]}" --deny-path /work/private/key --deny-path /work/token --hide /tmp/secret
    step copy 'cd /work; for file in moved/key alias /tmp/secret fine/public; do cat $file 2>/dev/null || echo no; done'
    assert_output no no no key
    snapshot copy second
    run grep -rl -e needle -e secret "$STORE/snapshots/second/" --include='*.data' --include=index
    assert_status 1
    in_copy second 'ls /tmp'
    assert_output plain
}

@test "a rollback moves no mount, and does not allow a program that the job has replaced" {
    call_as user
    prepare 'cp /bin/true kept; cp /bin/true replaced; touch secret'
    up other --cow project:/deep/work
    step other 'cd /deep/work; chmod 700 .; ln -s /tmp /link; ! mv /deep /elsewhere 2>/dev/null'
    snapshot other foreign
    up dev --cow project:/deep/work --ro project:/link/to --deny-path /link/to/secret \
        --allow-exec /bin/sh --allow-exec /deep/work/kept --allow-exec /deep/work/replaced
    step dev 'echo "#!/bin/sh" >/deep/work/replaced'
    snapshot dev first
    local script='cd /deep/work; for name in kept replaced; do ./$name 2>/dev/null && echo yes || echo no; done
        test ! -L /link; test -e /link/to/kept; ! (read -r line </link/to/secret) 2>/dev/null'
    rollback dev first
    step dev "$script"
    assert_output yes no
    rollback dev foreign
    step dev "$script"
    assert_output yes yes
}

@test "--changes of a copy finds the host's edits since the first sandbox's, and a lost base is an error" {
    call_as user
    prepare 'mkdir old; echo 1 | tee edited removed clean moved old/file'
    up dev "${COW[@]}"
    step dev 'cd /work; echo job | tee edited clean; rm removed; mv moved there; mv old new'
    snapshot dev first
    in_project 'echo host | tee edited removed'
    in_copy first true --changes "$CHANGES"
    apply_changes
    assert_conflicts 'project/'{edited,removed}': changed on the host'
    in_project 'rm -r moved old'
    in_copy first 'cat /work/there || rm /work/there; ls /work/new'
    assert_status 0
    assert_contains "$stderr" 'Stale file handle' 'folder new was moved from one that the host no longer has'
}

@test "--changes on an image has what the job changed and removed of it, also through a snapshot" {
    call_as user
    local image=$BATS_TEST_DIRNAME/rootfs/image.py
    python3 "$image" tar layer.tar 5:data 0:data/edited 1:data/link,to=data/edited 0:data/kept 0:data/removed
    python3 "$image" add layout only amd64 '{}' layer.tar
    COW=(--ro "$(command -v busybox):/bin/sh")
    up dev --image layout "${COW[@]}"
    step dev 'cd /data; echo job >edited; rm removed; chmod 700 .; echo job >new'
    snapshot dev first
    in_copy first true --changes "$CHANGES"
    run_changes "$CHANGES"
    assert_listed Changed: 'folder 700 /data' 'file 755 4 /data/edited' 'link 755 /data/link = /data/edited' \
        Deleted: 'deleted /data/removed' New: 'file 644 4 /data/new'
}

@test "inotify in a copy reports the host's edits only of the files that still follow the host" {
    call_as user
    prepare 'mkdir sub; touch removed saved gone followed sub/watched'
    cp "$BATS_TEST_DIRNAME/storage/watcher.py" tests
    up dev "${COW[@]}"
    step dev 'cd /work; echo job >saved; rm gone'
    snapshot dev first
    rollback dev first
    lasting_csbx exec --cwd /work dev -- python3 /tests/watcher.py </dev/null >events 3>&- &
    eventually grep -q ready events
    in_project 'for name in saved gone followed; do echo host >>$name; done; touch last'
    wait $!
    assert_equal "$(<events)" $'ready\n1 0x2 followed\n1 0x100 last'
}

# The KiB of the sentry's heap, its descriptors but for cached folders, its mapped indexes, and the scratch files.
sentry_usage() {
    local sentry
    sentry=$(pgrep -P "$(lasting_csbx state dev | jq .pid)" -x csbx-sentry)
    echo "$(awk '/^RssAnon:/ { print $2 }' "/proc/$sentry/status")" \
        "$(find "/proc/$sentry/fd" ! \( -lname '/?*' -xtype d \) | wc -l)" \
        "$(grep -c /index "/proc/$sentry/maps")" "$(find scratch -type f -size +0 | wc -l)"
}

@test "rollbacks give back memory, descriptors and disk" {
    call_as root
    prepare 'echo 1 >file'
    mkdir scratch
    up dev "${COW[@]}" --scratch scratch --disk 4M
    step dev 'echo kept >/tmp/kept'
    snapshot dev first
    local turn before after
    for turn in $(seq $((25 * ${SEEDS:-1}))); do
        step dev 'cd /tmp; read -r line <kept; rm kept; mkdir new; cd new; head -c 2M /dev/zero >large
            seq 300 | split -l 1; echo >/work/file; sleep 100 <large >/dev/null 2>&1 &'
        rollback dev first
        [[ $turn != 5 ]] || read -ra before <<<"$(sentry_usage)"
    done
    read -ra after <<<"$(sentry_usage)"
    echo "${before[*]} -> ${after[*]}"
    [[ -n ${CSBX_SANITIZED:-} ]] || ((after[0] <= before[0] + 256))
    ((after[1] <= before[1] + 8))
    assert_equal "${after[*]:2}" '1 0'
}

@test "a damaged file or index gives an error, and never other bytes" {
    call_as root
    prepare
    up dev "${COW[@]}"
    step dev 'cd /tmp; echo small >small; yes large | head -c 2M >large; seq 500 | split -l 1'
    snapshot dev first
    local folder=$STORE/snapshots/first
    grep -l -e small -e large "$folder"/*.data | xargs -I{} dd of={} conv=notrunc status=none if=/dev/zero bs=1 count=3
    in_copy first 'cd /tmp; cat small || cat large || cat xaa'
    assert_output 1
    assert_equal "$(grep -c 'Input/output error' <<<"$stderr")" 2
    dd of="$folder/index" conv=notrunc status=none if=/dev/zero bs=1 seek=40000 count=200
    in_copy first 'cat /tmp/x* /tmp'
    assert_contains "$stderr" damaged
    run_lasting rollback dev first
    assert_status 1
    assert_contains "$stderr" damaged
}
