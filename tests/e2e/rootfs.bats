#!/usr/bin/env bats
# `csbx rootfs`
# shellcheck disable=SC2016 # inner shells expand these

load helpers
load 'do'
load engine

# cap_net_raw=ep
FILE_CAPABILITY=0100000200200000000000000000000000000000

setup_file() {
    start_host
    export BUSYBOX=$BATS_FILE_TMPDIR/busybox.tar
    tar -C "$BATS_FILE_TMPDIR/image/rootfs" -cf "$BUSYBOX" .
}

teardown_file() {
    stop_host
}

image() {
    python3 "$BATS_TEST_DIRNAME/rootfs/image.py" "$@"
}

run_rootfs() {
    run --separate-stderr caller_csbx rootfs "$@"
}

# assert_made ARGUMENT...: it succeeds in silence.
assert_made() {
    run_rootfs "$@"
    assert_output
    [[ -z $stderr ]] || fail "expected silence, got: $stderr"
}

assert_no_bundle() {
    [[ ! -e out && -z $(compgen -G '.csbx-*') ]] || fail "left behind:" "$(ls -A)"
}

# assert_not_made SOURCE PART...
assert_not_made() {
    run_rootfs "$1" out
    assert_refused "${@:2}"
    assert_no_bundle
}

run_made() {
    run --separate-stderr caller_csbx --root "$RESULTS/state" run "$1/" </dev/null
}

# list FOLDER [FORMAT]: sets output to a line for each file.
list() {
    run sh -c 'cd "$1" && find . -mindepth 1 -printf "%P$2\n" | LC_ALL=C sort' sh "$@"
}

@test "each format of podman save makes the same bundle, which runs the image's process" {
    call_as root
    import_image base
    write_on_host /run/build/Containerfile <<'END'
FROM base
RUN mkdir -p /data/old && echo 'app:x:1000:1001::/data:/bin/sh' >>/etc/passwd && echo 'extra:x:77:app' >>/etc/group
RUN rm -r /data/old /bin/vi && echo text >/data/new && ln /data/new /data/twin && chown 1000:5 /data/new
USER app
WORKDIR /data
ENV GREETING="hello there"
ENTRYPOINT ["sh", "-c"]
CMD ["echo $GREETING $PWD $(id -u) $(id -G) * $(stat -c %h,%u,%g new) /bin/v?"]
END
    podman build --quiet --network none --layers --tag app /run/build >/dev/null

    local format
    for format in docker-archive oci-archive oci-dir docker-dir 'docker-dir --compress' 'oci-dir --uncompressed'; do
        echo "$format"
        rm -rf saved out
        # shellcheck disable=SC2086 # it may have a flag
        podman save --quiet --format $format --output /run/saved app
        on_host sh -c 'tar -C /run -c saved && rm -r /run/saved' | tar -x
        assert_made saved out
        run_made out
        assert_output 'hello there /data 1000 1001 77 new twin 2,1000,5 /bin/v?'
        list out/rootfs ' %y %m %U %G %l'
        [[ $output == "${first:=$output}" && $(ls -A out) == $'config.json\nrootfs' ]]
    done

    podman save --quiet --multi-image-archive base app | gzip -1 >both.tar.gz
    rm -r out
    assert_not_made both.tar.gz 'several images' 'localhost/base:latest (linux/amd64)' 'localhost/app:latest'
    assert_made --image app - out -- 'cat new' < <(cat both.tar.gz)
    run_made out
    assert_output text

    call_as user
    podman save --quiet app >saved
    run_rootfs saved out -- 'echo $(id -u) $(stat -c %u new) $(ls /sys/class/net); echo more >>new'
    assert_contains "$stderr" "the image's user is app"
    run_made out
    assert_output '0 0 lo'
    run_do --rootfs out/rootfs --user app -- sh -c 'id -u; cat /data/new'
    assert_output 1000 text more
}

plain_tar_runs() {
    assert_made "$BUSYBOX" out -- sh -c 'echo $(id -u) $PWD >/kept'
    run_made out
    assert_output
    run_do --rootfs out/rootfs -- cat /kept
    assert_output '0 /'
    assert_made --tty "$BUSYBOX" shell/
    [[ $(jq -c '.process | [.terminal, .args, .env[1]]' shell/config.json) == '[true,["sh"],"TERM=xterm"]' ]]
}

@test "a plain tar makes a bundle for run and a root for do" {
    for_each_caller plain_tar_runs

    image tar small.tar 0:manifest.json
    assert_made --plain small.tar plain
    local compress
    for compress in gzip xz bzip2 zstd; do
        command -v "$compress" || continue
        assert_made --plain - "$compress" < <("$compress" <small.tar)
        diff -r plain "$compress"
    done
}

layers_stack() {
    image tar one 5:closed,mode=500 0:closed/a 0:gone/deep/file 0:opaque/old 0:opaque/sub/old 0:becomes-folder \
        0:becomes-file/inner 0:file 1:twin,to=file 5:usr/lib 2:lib,to=/usr/lib
    image tar two 0:closed/b 0:.wh.gone 0:opaque/sub/new 0:opaque/.wh..wh..opq 5:becomes-folder 0:becomes-file \
        0:file 0:lib/through 0:.wh.never-there
    # Some tools write no end marker, and some an empty layer.
    image tar three 0:last
    truncate -s 1024 three
    : >empty
    image add layout app:1 amd64 '{"WorkingDir": "usr/made"}' one two empty three
    assert_made layout out
    list out/rootfs
    assert_output becomes-file becomes-folder closed closed/{a,b} file last lib opaque opaque/sub opaque/sub/new \
        twin usr usr/lib usr/lib/through usr/made
    [[ $(cat out/rootfs/{file,twin,becomes-file}) == $'two\none\ntwo' && -d out/rootfs/becomes-folder ]]
    "${AS_CALLER[@]}" rm -r out
}

@test "layers stack, with whiteouts, opaque folders and changes of kind" {
    for_each_caller layers_stack
}

attributes_of() {
    python3 -c 'import os, sys; print(*sorted(os.listxattr(sys.argv[1])))' "$1"
}

@test "root keeps owners, set-id bits and capabilities out of others' reach, and an ordinary user keeps none" {
    local entries=("5:folder,mode=2550,owner=7" "0:folder/su,mode=6555,owner=8" "1:twin,to=folder/su" 3:device
        "2:link,to=twin,owner=9" "6:fifo,mode=640"
        "0:ping,mode=444,@security.capability=$FILE_CAPABILITY,@user.note=61,@trusted.overlay.opaque=79")
    call_as root
    image tar root.tar "${entries[@]}"
    run_rootfs root.tar out
    assert_contains "$stderr" 'passed over 1 device node' 'passed over 1 extended attribute'
    list out/rootfs ' %m %U:%G'
    assert_output 'fifo 640 0:0' 'folder 2550 7:7' 'folder/su 6555 8:8' 'link 777 9:9' 'ping 444 0:0' 'twin 6555 8:8'
    [[ $(attributes_of out/rootfs/ping) == 'security.capability user.note' && $(stat -c %a out) == 700 ]]
    run setpriv --reuid "$ORDINARY_ID" --regid "$ORDINARY_ID" --clear-groups sh -c 'test -x out/rootfs/twin || echo closed'
    assert_output closed

    call_as user
    image tar root.tar "${entries[@]}"
    run_rootfs root.tar out
    assert_contains "$stderr" '2 extended attributes'
    list out/rootfs ' %m'
    assert_output 'fifo 640' 'folder 750' 'folder/su 555' 'link 777' 'ping 444' 'twin 555'
    [[ $(attributes_of out/rootfs/ping) == user.note && -z $(find out ! -uid "$CALLER_ID") ]]
}

@test "--image and --platform choose among a layout's images" {
    call_as root
    image tar a 0:file
    image tar b 0:file
    image tar c 0:file
    image add layout example.test/team/app:latest amd64 '{}' a
    image add layout example.test/team/app:latest arm64 '{}' b
    image add layout example.test/team/app:2 amd64 '{}' c
    assert_not_made layout 'several images for linux/amd64' 'example.test/team/app:latest (linux/arm64)'
    tar -C layout -cf layout.tar .
    assert_made --image app layout.tar 1
    assert_made --platform linux/arm64 layout.tar 2
    assert_made --image team/app:2 layout 3
    assert_made --image 2 layout 4
    [[ $(cat {1,2,3,4}/rootfs/file) == $'a\nb\nc\nc' ]]
    run_rootfs --image pp layout out
    assert_refused 'no image named pp'
    run_rootfs --image app a out
    assert_refused 'a tar of a root'
    assert_no_bundle
}

stays_inside() {
    mkdir outside
    echo secret >outside/file
    give_to_caller outside
    local before
    before=$(fingerprint outside)

    image tar dots 0:first 0:a/../../../outside/file
    assert_not_made dots '".."'
    image tar hard "1:twin,to=$WORK/outside/file"
    assert_not_made hard twin 'no such file'
    image tar whiteout 0:.wh...
    assert_not_made whiteout 'names no file'
    image tar long "0:$(printf %0120d 0)"
    LC_ALL=C sed -i 's/130 path=/13x path=/' long
    assert_not_made long 'malformed pax'

    image tar one "0:$WORK/outside/absolute" "2:out,to=$WORK/outside" 2:up,to=../../outside \
        "2:file,to=$WORK/outside/file,owner=5,@user.note=61" "2:folder,to=$WORK/outside" "2:etc,to=$WORK/outside"
    image tar two 0:out/new 0:up/new 0:out/.wh.file 0:up/.wh..wh..opq 0:file,mode=4777 5:folder,mode=777,owner=5
    image add layout app:1 amd64 '{"WorkingDir": "/up/../../outside/made"}' one two
    run_rootfs layout made
    assert_output
    [[ -f made/rootfs$WORK/outside/absolute && -f made/rootfs$WORK/outside/new && -f made/rootfs/outside/new ]]

    # Nor is anything read from outside.
    echo '{"rootfs": {"diff_ids": ["sha256:'"$(sha256sum <one | cut -c-64)"'"]}}' >config
    echo '[{"Config": "config", "Layers": ["layer"]}]' >manifest.json
    ln -s "$WORK/one" layer
    tar -cf docker.tar manifest.json config layer
    assert_not_made docker.tar 'layer: no such file'
    echo '{"manifests": [{"digest": "sha256:../../../one"}]}' >layout/index.json
    assert_not_made layout 'manifests[0].digest'
    [[ $(fingerprint outside) == "$before" ]]
}

@test "paths and links that lead out reach nothing outside" {
    for_each_caller stays_inside
}

# damage FILE OFFSET
damage() {
    printf '!!!!' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

@test "a lone block of zeros may end a tar, but nothing may follow it" {
    call_as user
    image tar layer 0:file
    head -c 1536 layer >short.tar
    assert_made --plain short.tar short
    cat short.tar layer >gap.tar
    assert_not_made gap.tar 'lone block of zeros'
}

@test "a time with a fraction is kept, also before 1970" {
    call_as user
    image tar times.tar 0:before,time=-1.25 0:whole,time=-2 0:after,time=1.25
    assert_made --plain times.tar out
    run env TZ=UTC stat -c %y out/rootfs/{before,whole,after}
    assert_output '1969-12-31 23:59:58.750000000 +0000' '1969-12-31 23:59:58.000000000 +0000' \
        '1970-01-01 00:00:01.250000000 +0000'
}

@test "a truncated or damaged source is refused, and leaves nothing" {
    call_as user
    head -c 300000 "$BUSYBOX" >cut.tar
    assert_not_made cut.tar 'not a whole tar archive'
    image tar layer 0:file
    head -c 1024 layer >endless.tar
    assert_not_made endless.tar 'its end is missing'
    gzip <layer >layer.gz
    head -c -4 layer.gz >cut.gz
    assert_not_made cut.gz 'its end is missing'
    damage layer.gz $(($(stat -c %s layer.gz) - 8))
    assert_not_made layer.gz damaged
    assert_not_made /dev/null 'it is empty'
    assert_not_made "$DO_CSBX" 'not a whole tar archive'
    assert_not_made absent 'absent: no such file'
    assert_not_made "$RESULTS" 'no image and no tar'

    image add layout app:1 amd64 '{}' layer
    local blob tried=0
    for blob in layout/blobs/sha256/*; do
        grep -qa 'layers\|manifests' "$blob" || gzip -t <"$blob" 2>/dev/null || continue
        cp "$blob" whole
        damage "$blob" 20
        assert_not_made layout "${blob##*/} does not match its digest"
        cp whole "$blob"
        tried=$((tried + 1))
    done
    [[ $tried == 4 ]]

    # Docker's format has no digest of a layer but its diff id.
    mkdir docker
    cp layer docker/
    echo '{"rootfs": {"diff_ids": ["sha256:'"$(sha256sum <layer | cut -c-64)"'"]}}' >docker/config
    echo '[{"Config": "config", "Layers": ["layer"]}]' >docker/manifest.json
    assert_made docker whole-docker
    damage docker/layer 512
    assert_not_made docker 'layer 1 of 1' 'does not match its diff id'
    echo '[{"Config": "config", "Layers": ["layer", "layer"]}]' >docker/manifest.json
    assert_not_made docker 'the manifest has 2 layers'

    image add stranger app:1 amd64 '{"User": "ghost"}' layer
    assert_not_made stranger '"ghost" is not in'
    image add typed app:1 amd64 '{"Cmd": [1]}' layer
    assert_not_made typed 'config.Cmd[0]'

    # Deeper than a path can be, and than there are descriptors.
    local deep
    deep=$(printf 'd/%.0s' {1..100})
    image tar deep.tar "2:down,to=$deep" "5:$deep" "0:down/${deep}file" 0:../refused
    # shellcheck disable=SC2034 # caller_csbx uses it
    DO_LAUNCHER=(prlimit --nofile=40)
    assert_not_made deep.tar '".."'
}

@test "a full disk or a signal leaves nothing, and what exists is not replaced" {
    call_as root
    mkdir small
    run --separate-stderr unshare --mount sh -c 'mount -t tmpfs -o size=300k tmpfs small
        "$0" rootfs "$1" small/out; status=$?; ls -A small; exit $status' "$DO_CSBX" "$BUSYBOX"
    assert_refused 'no space left on device'

    local signal pid feed
    mkfifo pipe
    for signal in INT TERM KILL-CHILD none; do
        env --default-signal "$DO_CSBX" rootfs pipe out 2>errors 3>&- &
        pid=$!
        exec {feed}>pipe
        head -c 600000 "$BUSYBOX" >&"$feed"
        eventually compgen -G '.csbx-rootfs-*/archive/*'
        case $signal in
        KILL-CHILD) kill -KILL "$(pgrep -P "$pid")" ;;
        none) mkdir out && tail -c +600001 "$BUSYBOX" >&"$feed" && exec {feed}>&- ;;
        *) kill "-$signal" "$pid" ;;
        esac
        status=0
        wait "$pid" || status=$?
        exec {feed}>&-
        statuses+=" $status"
        [[ $signal != none ]] || rmdir out
        assert_no_bundle
    done
    [[ $statuses == ' 130 143 1 1' ]] || fail "the statuses are$statuses"
    assert_contains "$(<errors)" 'out exists already'

    ln -s nowhere dangling
    for target in small dangling errors; do
        run_rootfs "$BUSYBOX" "$target"
        assert_refused "$target exists already"
    done
    run_rootfs "$BUSYBOX" absent/out
    assert_refused 'cannot make absent/out'
}

@test "a terminal shows progress, and is left clean" {
    call_as root
    image add layout app:1 amd64 '{}' "$BUSYBOX" "$BUSYBOX"
    run python3 -c 'import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))' "$DO_CSBX" rootfs layout out </dev/null
    assert_status 0
    assert_contains "$output" 'layer 1 of 2: 0% of' 'layer 2 of 2'
    [[ $output == *$'\r\e[K' ]]
}
