#!/usr/bin/env bats
# `csbx cp`, and the file service behind it.
# shellcheck disable=SC2154,SC2016,SC2034 # `run` sets stderr, the guest's shell expands scripts, helpers read variables

load helpers
load 'do'
load lasting

teardown() {
    down_all
}

as_caller() {
    "${AS_CALLER[@]}" sh -ec "umask 022; $1"
}

inside() {
    lasting_csbx exec dev -- sh -ec "$1"
}

copy() {
    lasting_csbx cp "$@"
}

# assert_copy_fails PART ARGUMENT...
assert_copy_fails() {
    run_lasting cp "${@:2}"
    assert_status 1 && assert_contains "$stderr" "$1"
}

# tree_on_host|tree_inside make|show FOLDER
tree_on_host() {
    "${AS_CALLER[@]}" /usr/bin/python3 - "$@" <"$BATS_TEST_DIRNAME/cp/tree.py"
}

tree_inside() {
    lasting_csbx exec dev -- python3 - "$@" <"$BATS_TEST_DIRNAME/cp/tree.py"
}

keeps_a_tree() {
    tree_on_host make tree
    local expected
    expected=$(tree_on_host show tree)
    as_caller 'mkdir cow rw'
    up dev --cow cow:/cow --rw rw:/rw
    for place in /tmp /dev/shm /cow /rw; do
        copy tree "dev:$place"
        assert_equal "$(tree_inside show "$place/tree")" "$expected"
        copy "dev:$place/tree" "from-${place##*/}"
        assert_equal "$(tree_on_host show "from-${place##*/}")" "$expected"
    done
    assert_equal "$(ls cow)" ""

    as_caller 'mkdir unpacked'
    copy dev:/tmp/tree - | as_caller 'tar -xp -C unpacked'
    assert_equal "$(tree_on_host show unpacked/tree)" "$expected"
    tar --format=posix --sparse -cz tree | copy - dev:/var/tmp
    assert_equal "$(tree_inside show /var/tmp/tree)" "$expected"
}

@test "a tree keeps its modes, times, links, holes and odd names, both ways, on every file system and as a tar" {
    for_each_caller keeps_a_tree
}

@test "the destination is chosen as by docker cp, in both directions" {
    call_as user
    local layout='mkdir -p src/sub dir; echo new >src/f; echo old >file; chmod 750 dir; ln -s src/f link'
    as_caller "mkdir in out; cd in; $layout; cd ../out; $layout"
    up dev
    copy in dev:/
    copy out dev:/
    # A source, a destination, and a part of the message if it fails.
    local rows=('src/f fresh' 'src/f file' 'src/f dir' 'src/f gone/ no folder' 'src/f gone/x no such file'
        'src tree' 'src tree2/' 'src file which is a file' 'src dir' 'src/ dir/' 'src/. dir' 'src/. tree3'
        'link copied' 'missing x no such file' 'src/f/ x not a directory')
    for row in "${rows[@]}"; do
        read -r from to message <<<"$row"
        if [[ $message ]]; then
            assert_copy_fails "$message" "in/$from" "dev:/in/$to"
            assert_copy_fails "$message" "dev:/out/$from" "out/$to"
        else
            copy "in/$from" "dev:/in/$to"
            copy "dev:/out/$from" "out/$to"
        fi
    done
    copy -L in/link dev:/in/followed
    copy -L dev:/out/link out/followed
    local show='find . -type l -printf "%p@ " -o -type f -printf "%p " | tr " " "\n" | sort | xargs; cat file; stat -c %a dir'
    local expected=$'./copied@ ./dir/f ./dir/src/f ./file ./followed ./fresh ./link@ ./src/f ./tree/f ./tree2/f ./tree3/f\nnew\n750'
    assert_equal "$(inside "cd /in; $show")" "$expected"
    assert_equal "$(as_caller "cd out; $show")" "$expected"

    inside 'echo here >relative'
    assert_equal "$(copy dev:relative - | tar -xO relative)" here
    assert_equal "$(copy dev:/out/src/. - | tar -t | xargs)" "./ ./f ./sub/"
    assert_copy_fails "neither path names a sandbox" a ./b:c
    assert_copy_fails "both paths name a sandbox" dev:/a dev:/b
    assert_copy_fails nobody nobody:/a .
}

obeys_the_rules() {
    as_caller 'mkdir ro work; echo s >work/secret; echo h >work/hidden; echo p >work/plain; echo x >x'
    up dev --ro ro:/ro --cow work:/work --deny-path /work/secret --hide /work/hidden --audit "$AUDIT"
    assert_copy_fails "dev:/ro/x: read-only file system" x dev:/ro
    assert_copy_fails "dev:/work/secret: permission denied" dev:/work/secret .
    assert_copy_fails "dev:/work/secret: permission denied" x dev:/work/secret
    assert_copy_fails "no such file" dev:/work/hidden .
    assert_copy_fails "dev:/work/secret is left out: Permission denied" dev:/work got
    assert_equal "$(ls -A got)" plain
    assert_copy_fails "dev:/etc/x: permission denied" --user nobody x dev:/etc
    assert_copy_fails 'no user "nemo"' --user nemo x dev:/tmp
    copy --user nobody x dev:/tmp
    assert_equal "$(inside 'stat -c %U /tmp/x')" nobody
    lasting_csbx down dev
    assert_audited '.event == "open" and .path == "/work/plain"' '.operation == "create" and .path == "/tmp/x"' \
        '.event == "refusal" and .rule == "deny-path"'
}

@test "a copy obeys read-only mounts, path rules and its user's permissions, and is audited" {
    for_each_caller obeys_the_rules
}

@test "a copy that fails leaves the old file whole, and nothing beside it" {
    call_as user
    as_caller 'head -c 9000000 /dev/urandom >big; mkdir out; echo old >out/f'
    up dev --disk 4M
    inside 'mkdir /d; echo old >/d/f; head -c 2000000 /dev/zero >/two'
    assert_copy_fails "dev:/d/f: no space left" big dev:/d/f
    assert_copy_fails "dev:/d/big: no space left" big dev:/d
    tar -c --transform s/big/f/ big | head -c 500000 >cut.tar
    run --separate-stderr copy - dev:/d <cut.tar
    assert_contains "$status $stderr" "1 csbx: standard input: not a whole tar archive"
    assert_equal "$(inside 'ls -A /d; cat /d/f')" $'f\nold'

    DO_LAUNCHER=(prlimit --fsize=1000000)
    assert_copy_fails "out/f: file too large" dev:/two out/f
    assert_equal "$(ls -A out; cat out/f)" $'f\nold'
}

stays_in_its_target() {
    as_caller 'mkdir outside rw; echo mine >outside/file'
    local before
    before=$(fingerprint outside)
    up dev --rw rw:/rw
    inside "mkdir -p /one/t /two/t/dir; cd /one/t; ln -s $WORK/outside dir; ln -s $WORK/outside/file file
        cd /two/t; echo theirs >file; echo theirs >dir/file; ln -s $WORK/outside /rw/planted"
    copy dev:/one/t .
    assert_copy_fails "cannot replace a file or a link with a folder" dev:/two/t .
    assert_copy_fails "is a symbolic link" dev:/two/t/file t/file
    assert_copy_fails "is a symbolic link" dev:/two/t/dir/. t/dir
    copy dev:/two/t/file t
    assert_equal "$(stat -c %F t/file)" "regular file"
    assert_copy_fails "the sandbox can write in" dev:/two/t/file rw/planted/
    assert_copy_fails "the sandbox can write in" rw/planted/file dev:/tmp

    inside 'mkdir -p /many/d; cd /many/d; for i in $(seq 300); do echo x >file$i; done; mkdir /rw/many'
    lasting_csbx exec dev -- sh -c "cd /rw/many; while [ ! -e /stop ]; do
        rm -rf d; ln -sT $WORK/outside d; rm -f d; sleep 0.01; done 2>/dev/null" &
    for _ in 1 2 3 4 5 6 7 8; do
        copy dev:/many rw 2>/dev/null || true
    done
    inside 'touch /stop'
    wait
    assert_equal "$(fingerprint outside)" "$before"
}

@test "no link that a guest makes, before a copy or during it, leads the copy out of its target" {
    for_each_caller stays_in_its_target
}

@test "set-id bits, devices and sockets stay behind, and no FIFO, device or /proc keeps a copy waiting" {
    call_as root
    up dev
    inside 'mkdir -m 2755 /t; cd /t; touch id; chmod 6755 id; mkfifo fifo
        python3 -c "import socket; socket.socket(socket.AF_UNIX).bind(\"sock\")"'
    run_lasting cp dev:/t .
    assert_equal "$status $stderr" "0 csbx: warning: dev:/t/sock is left out: it is a socket"
    assert_equal "$(stat -c '%n %A' t t/*)" $'t drwxr-xr-x\nt/fifo prw-r--r--\nt/id -rwxr-xr-x'
    run_lasting cp dev:/dev .
    assert_contains "$status $stderr" "0 " "dev:/dev/zero is left out: it is a device"
    assert_equal "$(find dev -type c -o -type b)" ""
    assert_copy_fails "no regular file" dev:/dev/zero x
    assert_copy_fails "no regular file" dev:/t/fifo x
    assert_copy_fails "no regular file" t/fifo dev:/tmp
    assert_copy_fails "not a regular file" t/id dev:/t/fifo
    assert_copy_fails "not a regular file" dev:/t/id t/fifo
    copy dev:/proc/meminfo .
    grep -q MemTotal meminfo
}

@test "a tree that is too deep, or that holds the copy's own target, comes to an end" {
    call_as user
    as_caller 'mkdir -p p/z/out p/z/in; echo x >p/z/f'
    up dev --rw p:/p
    inside 'mkdir /deep; cd /deep; python3 -c "
import os
for _ in range(1500): os.mkdir(\"ddd\"); os.chdir(\"ddd\")"'
    DO_LAUNCHER=(prlimit --nofile=64)
    assert_copy_fails "is left out: File name too long" dev:/deep .
    copy deep dev:/again
    run_lasting cp dev:/p/. p/z/out
    assert_contains "$status $stderr" "0 " "dev:/p/z/out is left out: it is the folder that the copy goes into"
    run_lasting cp p/. dev:/p/z/in
    assert_contains "$status $stderr" "0 " "p/z/in is left out"
    assert_equal "$(find p -type f | sort | xargs)" "p/z/f p/z/in/z/f p/z/in/z/out/z/f p/z/out/z/f"
}

@test "an archive cannot leave its folder in the sandbox, and one that is no archive is refused" {
    call_as user
    up dev
    inside 'mkdir /t /other'
    as_caller 'mkdir d; echo x >d/f; ln -s /other link'
    tar -cP --transform 's,^d,../other,' d/f >climbs.tar
    tar -c link --transform 's,^d,link,' d/f >through.tar
    echo text >text.tar
    for row in 'climbs has ".." in it' 'through dev:/t/link: not a directory' 'text not a whole tar archive'; do
        run --separate-stderr copy - dev:/t <"${row%% *}.tar"
        assert_contains "$status $stderr" "1 csbx: " "${row#* }"
    done
    assert_equal "$(inside 'ls -A /other')" ""
    tar -c d/f | copy - dev:/t
    assert_equal "$(inside 'cat /t/d/f')" x
}

@test "a client that stalls keeps no guest waiting, a paused sandbox serves copies, and an ended one says so" {
    call_as user
    up dev
    inside 'head -c 20000000 /dev/zero >/big'
    mkfifo stalled
    copy dev:/big - >stalled 2>complaint &
    local copier=$!
    exec {reader}<stalled
    head -c 1000 <&"$reader" >/dev/null
    assert_equal "$(inside 'echo alive')" alive
    lasting_csbx pause dev
    copy dev:/etc/hostname .
    lasting_csbx down dev
    cat <&"$reader" >/dev/null
    wait "$copier" && fail "the copy succeeded"
    assert_contains "$(<complaint)" "the sandbox has ended"
}
