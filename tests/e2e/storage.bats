#!/usr/bin/env bats
# The scratch folder, and copying a file up at its first write
# shellcheck disable=SC2016 # the guest's shell expands these
# shellcheck disable=SC2034 # the helpers use these variables

load helpers
load 'do'

# /tmp may be memory.
setup() {
    ON_DISK=$(mktemp -d /var/tmp/csbx-test.XXXXXX)
    chmod 755 "$ON_DISK"
    BATS_TEST_TMPDIR=$ON_DISK
}

teardown() {
    local pid
    for pid in "${JOBS[@]}"; do
        kill -KILL "$pid" 2>/dev/null || true
    done
    delete_containers
    rm -rf "$ON_DISK"
}

make_folders() {
    DO_LAUNCHER=()
    mkdir project scratch home
    cp -r "$BATS_TEST_DIRNAME/storage" guests
    give_to_caller .
    FOLDERS=(--cow project:/project --ro guests:/guests --workdir /project)
}

# start_job OUTPUT OPTION... -- COMMAND...: until it prints "ready". $JOB is csbx itself.
start_job() {
    : >"$1"
    "${DO_LAUNCHER[@]}" "${AS_CALLER[@]}" "$DO_CSBX" "${EXTRA_FLAGS[@]}" 'do' "${@:2}" </dev/null >"$1" 2>&1 3>&- &
    JOB=$!
    JOBS+=("$JOB")
    eventually grep -qx ready "$1"
}

# on_small_disk OPTIONS [SETUP]: from now on csbx has a tmpfs with these options on ./scratch.
on_small_disk() {
    DO_LAUNCHER=(unshare --mount sh -ec "mount -t tmpfs -o mode=777,$1 none scratch; ${2:-true}; exec \"\$@\"" sh)
}

HOLDS_A_FILE='head -c 1M /dev/zero >/tmp/file; echo ready; sleep 100'

larger_than_memory() {
    make_folders
    run_do --memory 64M --scratch scratch "${FOLDERS[@]}" -- sh -ec '
        for folder in /project /tmp /var/tmp /root; do
            seq 9000000 >$folder/file; cksum <$folder/file; [ $folder = /root ] || rm $folder/file
        done | uniq -c | xargs
        head -c 70M /dev/zero >/dev/shm/file || echo memory is full'
    assert_output "4 $(seq 9000000 | cksum)" "memory is full"
    run_do --memory 64M --disk 200M --scratch scratch "${FOLDERS[@]}" -- sh -ec '
        before=$(df --output=avail .); python3 -B /guests/small_files.py; [ "$before" = "$(df --output=avail .)" ]'
    assert_output equal
}

@test "a job's files, large or many, can outgrow --memory, but for those in a tmpfs" {
    [[ -z ${CSBX_SANITIZED:-} ]] || skip "the sanitizers' own memory passes the ceiling"
    for_each_caller larger_than_memory
}

goes_away() {
    make_folders
    run_do --scratch scratch -- sh -c 'head -c 1M /dev/zero >/tmp/file'
    assert_status 0
    run_do --scratch scratch --timeout 1s -- sh -c "$HOLDS_A_FILE"
    assert_status 124
    run_do --scratch scratch --workdir /missing -- true
    assert_status 125
    assert_equal "$(ls -A scratch)" ""

    start_job first --scratch scratch -- sh -c "$HOLDS_A_FILE"
    local survivor=$JOB
    start_job second --scratch scratch -- sh -c "$HOLDS_A_FILE"
    assert_equal "$(stat -c '%a %u' scratch/.csbx-*)" "700 $CALLER_ID"
    assert_equal "$(find scratch -size 1024k | wc -l)" 2
    local broker
    broker=$(pgrep -P "$JOB" -x csbx-broker)
    kill -KILL "$JOB"
    eventually has_ended "$broker"
    run_do --scratch scratch -- true
    assert_equal "$(find scratch -size 1024k | wc -l)" 1
    kill -TERM "$survivor"
    wait "$survivor" || true
    assert_equal "$(ls -A scratch)" ""
}

@test "the scratch folder goes however the job ends, and after a SIGKILL with the next run" {
    for_each_caller goes_away
}

in_the_cache() {
    make_folders
    DO_LAUNCHER=(env -u XDG_CACHE_HOME HOME="$WORK/home")
    start_job first --rw home -- sh -c 'head -c 1M /dev/zero >/tmp/file; cd home/.cache; ls -A
        ls .csbx-scratch-* || mkdir .csbx-scratch-1 || { mkdir a; mv -T a .csbx-scratch-1; } || echo ready; sleep 100'
    assert_equal "$(find "home/.cache/.csbx-scratch-$CALLER_ID" -size 1024k | wc -l)" 1
    assert_equal "$(grep -c "^\.csbx" first)" 0
    DO_LAUNCHER=(env XDG_CACHE_HOME="$WORK/scratch")
    start_job second -- sh -c "$HOLDS_A_FILE"
    assert_equal "$(find scratch -size 1024k | wc -l)" 1
}

@test "it is in the user's cache by default, where no job can see it or make one" {
    for_each_caller in_the_cache
}

@test "delete removes a container's scratch folder, which lasts until then" {
    busybox_bundle sh -c "head -c 1000000 /dev/zero >/file; echo ready; sleep 100"
    mkdir "$BUNDLE/scratch"
    echo '{"version": 1, "scratch": "scratch"}' >"$BUNDLE/policy.json"
    FLAGS="--overlay --policy $BUNDLE/policy.json" start_container
    csbx 'do' --scratch "$BUNDLE/scratch" -- true
    assert_equal "$(find "$BUNDLE/scratch" -size 1000000c | wc -l)" 1
    csbx delete --force "$ID"
    assert_equal "$(ls -A "$BUNDLE/scratch")" ""
}

bad_places() {
    make_folders
    run_do --scratch missing -- echo ran
    assert_do_refused --scratch missing "no such file"
    mkdir -m 777 "scratch/.csbx-scratch-$CALLER_ID"
    run_do --scratch scratch -- echo ran
    assert_do_refused "$WORK/scratch" "open to others"
    chmod 700 scratch/.csbx-* && chown 1234 scratch/.csbx-*
    run_do --scratch scratch -- echo ran
    assert_do_refused "$WORK/scratch"
    on_small_disk noexec
    run_do --scratch scratch -- echo ran
    assert_do_refused "$WORK/scratch" noexec
    on_small_disk size=10m "head -c 9500K /dev/zero >scratch/other"
    run_do --scratch scratch -- echo ran
    assert_do_refused "$WORK/scratch" full
}

@test "a scratch folder that is missing, open, another user's, noexec or full is refused by name" {
    for_each_caller bad_places
}

reserve() {
    make_folders
    on_small_disk size=20m
    local free='df -k --output=avail /disk | awk "END { print (\$1 >= 2048 && \$1 < 2400) }"'
    run_do --scratch scratch --ro scratch:/disk -- sh -c "cat /dev/zero >/tmp/file; $free"
    assert_output 1
    assert_contains "$stderr" "No space left on device" "the host's disk is nearly full"
    run_do --rw scratch:/shared --ro scratch:/disk -- sh -c "cat /dev/zero >/shared/file; $free; mkdir /shared/more"
    assert_equal "$status $output" "1 1"
    [[ $stderr != *--disk* ]] || fail "it blames the ceiling: $stderr"
    run_do --scratch scratch -- python3 -c '
import mmap, tempfile
held = []
for _ in range(3):
    file = tempfile.TemporaryFile()
    file.truncate(7 << 20)
    held.append(mmap.mmap(file.fileno(), 0))
    print("mapped")'
    [[ $output == $'mapped\nmapped' && $stderr == *"No space left on device"* ]] || fail "$output" "$stderr"
}

@test "a job leaves a small disk its last tenth, even through mappings and --rw" {
    for_each_caller reserve
}

copy_up() {
    make_folders
    head -c 3M /dev/zero | tr '\0' a >project/large
    printf a | dd of=project/large bs=1 seek=1G status=none
    give_to_caller project
    local before
    before=$(stat -c '%s %y' project/large)
    run_do --disk 100M "${FOLDERS[@]}" -- python3 /guests/copy_up.py opening
    assert_output "a 0" "aba 4 1073741825" "b'\\x00a'"
    run_do "${FOLDERS[@]}" -- python3 /guests/copy_up.py writers
    assert_output 01234567a
    run_do --disk 2M "${FOLDERS[@]}" -- python3 /guests/copy_up.py cutting
    assert_output True
    run_do --disk 2M "${FOLDERS[@]}" -- python3 /guests/copy_up.py no_room
    assert_output "ENOSPC aa 1073741825 0"
    run_do "${FOLDERS[@]}" -- python3 /guests/copy_up.py mapping_again
    assert_output ma
    assert_equal "$(stat -c '%s %y' project/large)" "$before"
}

@test "a file is copied at its first write and not before, with its holes, whoever else is writing" {
    for_each_caller copy_up
    DO_FLAGS=(--platform=ptrace)
    call_as root
    copy_up
}

mapped() {
    make_folders
    local place
    for place in /project /tmp /dev/shm; do
        run_do "${FOLDERS[@]}" -- sh -c "cd $place; python3 /guests/mapped.py"
        assert_output "unwritten 1.0" "written True True" "set 2.0"
    done
    run_do --disk 4M "${FOLDERS[@]}" -- python3 /guests/lingering.py
    assert_output "False True" "False True" "False True"
}

@test "a write through a mapping updates the times, and a removed file counts until it is unmapped" {
    for_each_caller mapped
}

watching() {
    make_folders
    mkdir project/sub
    touch project/{own,removed,follows,sub/watched}
    give_to_caller project
    start_job events "${FOLDERS[@]}" -- python3 /guests/watcher.py
    local name
    for name in own removed follows sub/watched; do
        echo host >>"project/$name"
    done
    rm project/{own,follows}
    touch project/last
    eventually has_ended "$JOB"
    assert_equal "$(xargs <events)" "ready 1 0x2 follows 2 0x2 - 1 0x200 follows 1 0x100 last"
}

@test "inotify under --cow reports the host's edits of the files that still follow the host" {
    for_each_caller watching
}

# slow_export COMMAND SECONDS: stops the sentry for that long once it has started on the layer.
slow_export() {
    start_job output --timeout 5s --changes "$CHANGES" -- sh -c "head -c 300M /dev/zero >/file; echo ready; $1"
    local sentry
    sentry=$(pgrep -P "$(pgrep -P "$JOB" -x csbx-broker)" -x csbx-sentry)
    until compgen -G "$RESULTS/.csbx-*" >/dev/null || has_ended "$JOB"; do :; done
    kill -STOP "$sentry"
    sleep "$2"
    kill -CONT "$sentry"
    status=0
    wait "$JOB" || status=$?
    assert_equal "$(tar -xOf "$CHANGES" file | wc -c)" $((300 << 20))
}

@test "a layer that takes long to write outlasts the timeout, and does not count against it" {
    call_as root
    slow_export 'sleep 100' 3
    assert_equal "$status" 124
    slow_export 'sleep 0.5' 7
    assert_equal "$status" 0
}
