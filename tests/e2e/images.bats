#!/usr/bin/env bats
# --image, and `csbx snapshot export` and `import`.
# shellcheck disable=SC2016 # inner shells expand these

load helpers
load 'do'
load engine
load lasting
load snapshots

setup_file() {
    start_host
    export BUSYBOX=$BATS_FILE_TMPDIR/busybox.tar
    tar -C "$BATS_FILE_TMPDIR/image/rootfs" -cf "$BUSYBOX" .
}

teardown_file() {
    stop_host
}

teardown() {
    down_all
}

image() {
    python3 "$BATS_TEST_DIRNAME/rootfs/image.py" "$@"
}

# make_image LAYOUT [ENTRY...]: busybox, and a layer with those entries.
make_image() {
    image tar "$RESULTS/layer" "${@:2}"
    image add "$1" "$1:latest" amd64 '{"Env": ["PATH=/bin", "A=image"]}' "$BUSYBOX" "$RESULTS/layer"
}

run_podmans_image() {
    local show='echo $GREETING $PWD $(id -u) $(id -G) $HOME * $(stat -c %h,%u,%g,%a new) /bin/v?; echo more >>new'
    local format
    for format in docker-archive oci-archive oci-dir; do
        echo "$format"
        run_lasting 'do' --image "$BATS_TEST_TMPDIR/$format" -- sh -c "$show"
        assert_silent 'hello there /data 1000 1001 77 /data new twin 2,1000,5,4750 /bin/v?'
    done
    up dev --image "$BATS_TEST_TMPDIR/oci-dir" --user root --workdir /bin --env GREETING=mine
    assert_equal "$(step dev 'echo $GREETING $PWD $(id -u) $(cat /data/new /etc/hostname)')" 'mine /bin 0 text csbx'
    [[ -z $(find "$STORE" ! -uid "$CALLER_ID" -o -perm /6000) ]]
}

@test "--image runs what podman saved, with its ENV, WORKDIR, USER and owners" {
    import_image base
    write_on_host /run/build/Containerfile <<'END'
FROM base
RUN mkdir -p /data/old && echo 'app:x:1000:1001::/data:/bin/sh' >>/etc/passwd && echo 'extra:x:77:app' >>/etc/group
RUN rm -r /data/old /bin/vi && cd /data && echo text >new && ln new twin && chown 1000:5 new && chmod 4750 new
USER app
WORKDIR /data
ENV GREETING="hello there"
END
    podman build --quiet --network none --layers --tag app /run/build >/dev/null
    local format
    for format in docker-archive oci-archive oci-dir; do
        podman save --quiet --format $format --output /run/$format app
        on_host tar -C /run -c $format | tar -C "$BATS_TEST_TMPDIR" -x
    done
    chmod -R a+rX "$BATS_TEST_TMPDIR"
    for_each_caller run_podmans_image
}

@test "an image is unpacked once by digest, is not read again, and can be deleted while it runs" {
    call_as user
    make_image app 0:first
    tar -C app -cf app.tar .
    up dev --image app.tar
    local name inode
    name=$(lasting_csbx snapshot list --images --quiet)
    find_lasting_places
    inode=$(stat -c %i "$STORE/images/${name#sha256:}/index")
    cp app.tar copy.tar
    lasting_csbx 'do' --image copy.tar -- true </dev/null
    lasting_csbx 'do' --image app -- true </dev/null
    assert_equal "$(stat -c %i "$STORE"/images/*/index)" "$inode"

    # Without the program that reads archives, only a file that has changed fails.
    mkdir alone
    cp "$DO_CSBX" alone
    DO_CSBX=$WORK/alone/csbx run_lasting 'do' --image app.tar -- ls /first
    assert_silent /first
    make_image next 0:second
    tar -C next -cf app.tar .
    DO_CSBX=$WORK/alone/csbx assert_lasting_refuses csbx-archive 'do' --image app.tar -- true
    run_lasting 'do' --image app.tar -- ls /second
    assert_silent /second

    lasting_csbx snapshot delete "$name"
    step dev 'test -e /first; touch /own'
    lasting_csbx snapshot create dev ready
    lasting_csbx down dev
    assert_snapshots ready
    run_lasting 'do' --from ready -- sh -c 'echo $A /first* /own*'
    assert_silent 'image /first /own'
    assert_lasting_refuses "lies on the image $name, but" 'do' --from ready --image app.tar -- true
    run_lasting 'do' --from ready --image copy.tar -- ls /own
    assert_silent /own
}

@test "layers stack, with whiteouts, opaque folders, changes of kind and links that stay inside" {
    call_as user
    image tar low 0:t/gone 0:t/opaque/old 0:t/opaque/both/old 0:t/dir/inner 0:t/file 5:t/real 2:t/link,to=/t/real \
        2:t/up,to=../../../../t/real 0:t/source,owner=70000
    image tar high 0:t/.wh.gone 0:t/opaque/both/new 0:t/opaque/.wh..wh..opq 0:t/dir 5:t/file 0:t/link/through \
        0:t/up/climbed 1:t/twin,to=t/source 0:t/.wh.source 6:t/fifo 0:t/same 0:t/.wh.same
    image add app app:1 amd64 '{}' "$BUSYBOX" low high
    run_lasting 'do' --image app -- sh -c 'cd /t; find . -mindepth 1 | sort | xargs stat -c "%n %F"; stat -c %u,%h twin; cat twin'
    assert_silent './dir regular file' './fifo fifo' './file directory' './link symbolic link' './opaque directory' \
        './opaque/both directory' './opaque/both/new regular file' './real directory' './real/climbed regular file' \
        './real/through regular file' './same regular file' './twin regular file' './up symbolic link' 70000,1 low
}

@test "an image that is missing, ambiguous, damaged or hostile is refused, and leaves nothing" {
    call_as user
    assert_lasting_refuses 'csbx fetches no image' 'do' --image python:3.12 -- true
    assert_lasting_refuses 'no OCI layout and no saved image' 'do' --image "$BUSYBOX" -- true
    assert_lasting_refuses 'no OCI layout and no saved image' 'do' --image . -- true
    echo text >text
    assert_lasting_refuses 'not a whole tar' 'do' --image text -- true
    local entries
    for entries in '0:../outside' '1:link,to=../../etc/passwd' '1:link,to=missing' '5:dir 1:link,to=dir' \
        '2:loop,to=loop 0:loop/file' '0:file 0:file/inner' '0:file,owner=4294967295'; do
        echo "$entries"
        rm -rf bad
        # shellcheck disable=SC2086 # a list
        make_image bad $entries
        assert_lasting_refuses 'layer 2 of 2' 'do' --image bad -- true
    done
    make_image app
    tar -C app -c . | head -c 500000 >cut.tar
    assert_lasting_refuses 'not a whole tar' 'do' --image cut.tar -- true
    cp -r app damaged
    flip "$(find damaged -size +100k)" 50000
    assert_lasting_refuses 'digest' 'do' --image damaged -- true
    assert_equal "$(lasting_csbx snapshot list --images --quiet)" ''
    assert_snapshots

    assert_lasting_refuses 'each name a root' 'do' --image app --rootfs . -- true
    assert_lasting_refuses '--tools needs' 'do' --image app --tools -- true
    image add app team/other:2 amd64 '{"User": "ghost"}' "$BUSYBOX"
    assert_lasting_refuses 'choose with --image PATH:NAME' 'do' --image app -- true
    assert_lasting_refuses 'user "ghost"' 'do' --image app:team/other:2 -- true
    run_lasting 'do' --image app:app:latest -- sh -c 'echo $A'
    assert_silent image
}

@test "podman loads an export, and runs one that lies on an image" {
    call_as user
    make_image app 0:gone 0:old/file
    up dev --image app --workdir /tmp
    step dev 'rm /gone; mv /old /moved; echo own >file; ln file twin; chown 12:34 file; truncate -s 1G sparse
        echo end >>sparse; mkfifo fifo; echo shared >/dev/shm/file'
    lasting_csbx snapshot create dev Ready_1.0
    run_lasting snapshot export Ready_1.0 ready.tar
    assert_silent
    assert_equal "$(stat -c %a ready.tar)" 600
    (($(stat -c %s ready.tar) < 10000000))
    podman load --quiet <ready.tar
    capture podman run --rm --network none localhost/csbx-snapshot:Ready_1.0 sh -c \
        'echo $A $PWD * /gon? /ol? /moved/* $(stat -c %h,%u,%g file) $(cat twin) $(tail -c 4 sparse)'
    assert_output 'image /tmp fifo file sparse twin /gon? /ol? /moved/file 2,12,34 own end'
    run_lasting 'do' --image ready.tar -- cat twin
    assert_silent own

    up plain
    step plain 'rm /usr/bin/tac; echo new >/usr/bin/added'
    lasting_csbx snapshot create plain partial
    lasting_csbx snapshot export partial 2>warning >partial.tar
    assert_contains "$(<warning)" 'does not run by itself'
    podman load --quiet <partial.tar
    assert_contains "$(tar -xOf partial.tar "$(tar -xOf partial.tar manifest.json | jq -r '.[0].Layers[0]')" | tar -t)" \
        usr/bin/.wh.tac usr/bin/added
}

# Prints all that a job can see of its files.
DESCRIBE='import hashlib, os, stat
for top in ".", "/tmp":
    for folder, folders, names in os.walk(top):
        folders.sort()
        for path in [folder] + [os.path.join(folder, name) for name in sorted(names)]:
            s = os.lstat(path)
            print(ascii(path), s.st_mode, s.st_uid, s.st_gid, s.st_nlink, s.st_size, s.st_mtime_ns,
                  [(name, os.getxattr(path, name, follow_symlinks=False))
                   for name in os.listxattr(path, follow_symlinks=False)],
                  os.readlink(path) if stat.S_ISLNK(s.st_mode) else
                  stat.S_ISREG(s.st_mode) and hashlib.md5(open(path, "rb").read()).hexdigest())'

@test "an import restores exactly what was exported, also what a layer cannot hold" {
    call_as user
    mkdir -p project/{moved,emptied}
    echo host | tee project/{moved/file,emptied/file,touched,removed,linked} >/dev/null
    ln project/linked project/other
    give_to_caller project
    cd project
    up dev --cow .
    step dev 'mv moved elsewhere; chmod 600 touched; rm -r removed emptied; mkdir emptied; echo more >>linked; rm linked
        echo odd >.wh.name; echo bytes >"$(printf "\377\n")"; ln -s nowhere link; mkfifo fifo; cp /bin/true program
        truncate -s 40M /tmp/sparse; echo end >>/tmp/sparse; truncate -s 20M /tmp/hole; : >/tmp/empty
        echo tail >/tmp/short; truncate -s 9000 /tmp/short; touch -d @-1.5 /tmp/short; chown 5:6 /tmp/short
        python3 -c "import os; os.setxattr(\"program\", \"user.a\", bytes(3))"'
    local before
    before=$(lasting_csbx exec dev -- python3 -c "$DESCRIBE" </dev/null)
    lasting_csbx snapshot create dev ready
    lasting_csbx down dev
    run_lasting snapshot export ready --output "$RESULTS/first.tar"
    assert_contains "$stderr" 'the image lacks 3 names'
    assert_lasting_refuses 'exists already' snapshot import "$RESULTS/first.tar"
    lasting_csbx snapshot delete ready

    gzip -1 <"$RESULTS/first.tar" | lasting_csbx snapshot import -
    run_lasting 'do' --from ready --cow . -- python3 -c "$DESCRIBE"
    assert_silent "$before"
    assert_lasting_refuses "needs --cow $PWD" 'do' --from ready --ro . -- true
    lasting_csbx snapshot export ready "$RESULTS/second.tar" 2>/dev/null
    assert_equal "$(tar -xOf "$RESULTS/second.tar" index.json)" "$(tar -xOf "$RESULTS/first.tar" index.json)"
}

@test "an import takes any image, and refuses an export that has been tampered with" {
    call_as user
    make_image app 0:one 0:two
    assert_lasting_refuses 'give the snapshot a NAME' snapshot import app
    lasting_csbx snapshot import app ready
    run_lasting 'do' --from ready -- sh -c 'echo $A; cat /one'
    assert_silent image layer
    lasting_csbx snapshot export ready ready.tar

    local tamper
    for tamper in 'flip csbx/index 200' 'flip csbx/manifest 40' 'flip csbx/order 0' 'truncate -s -4 csbx/order' \
        'truncate -s +4 csbx/order' 'rm csbx/unlisted.tar' 'ln -sf /etc/passwd csbx/index' 'cp ../ready.tar csbx/unlisted.tar'; do
        echo "$tamper"
        rm -rf parts
        mkdir parts
        (cd parts && tar -xf ../ready.tar && $tamper && tar -cf ../bad.tar .)
        assert_lasting_refuses bad.tar snapshot import bad.tar bad
    done
    flip ready.tar 1000000
    assert_lasting_refuses digest snapshot import ready.tar bad
    assert_snapshots ready
}

# It has a manifest and an index as the store has them, so this holds for all three formats.
@test "an export of the first version still imports and starts" {
    call_as root
    lasting_csbx snapshot import "$BATS_TEST_DIRNAME/images/export-v1.tar.gz"
    run_lasting 'do' --from first -- sh -c 'cd /tmp; stat -c %h,%u,%g twin; cat file .wh.name'
    assert_output 2,5,6 text odd
}
