#!/usr/bin/env bats
# What a job gets of the host's /etc and package database. Most tests put a mock of both in their place.
# shellcheck disable=SC2034 # do.bash reads DO_LAUNCHER

load helpers
load 'do'

CACHES=()

teardown() {
    rm -rf "${CACHES[@]}"
}

# Makes $ETC and $DPKG, with one package that has no files yet, and gives the caller a cache of its own.
mock_host() {
    ETC=$RESULTS/etc DPKG=$RESULTS/lib/dpkg
    mkdir -p "$ETC" "$DPKG"/{info,triggers} "$RESULTS/lib/ucf"
    # On a disk, since csbx passes over a cache in memory, and Debian 13 has /tmp there.
    CACHES+=("$(mktemp -d /var/tmp/csbx-test.XXXXXX)")
    ln -s "${CACHES[-1]}" "$RESULTS/cache"
    printf 'Package: sample\nConffiles:\n' >"$DPKG/status"
    echo /etc >"$DPKG/info/sample.list"
    give_to_caller "${CACHES[-1]}"
    DO_LAUNCHER=(env XDG_CACHE_HOME="${CACHES[-1]}" unshare --mount sh -c
        'mount --bind "$0/etc" /etc && mount --bind "$0/lib" /var/lib && exec "$@"' "$RESULTS")
}

digest() {
    md5sum <<<"$1" | cut -c 1-32
}

# put NAME TEXT: a file in the mock /etc.
put() {
    install -D -m 644 /dev/stdin "$ETC/$1" <<<"$2"
}

# ship NAME TEXT [FLAG]: the same, as the package's configuration file.
ship() {
    put "$1" "$2"
    echo " /etc/$1 $(digest "$2")${3:+ $3}" >>"$DPKG/status"
    printf '%s\n' "$(dirname "/etc/$1")" "/etc/$1" >>"$DPKG/info/sample.list"
}

# assert_shown NAME...: the files and links in the job's /etc, but for those that csbx makes up.
assert_shown() {
    run_do -- sh -c 'cd /etc; find * ! -type d | grep -vxE "group|host(name|s)|mtab|(nsswitch|resolv).conf|passwd" | sort'
    assert_output "$@"
}

copies() {
    ls "$RESULTS"/cache/.csbx-scratch-*/etc
}

# A copy is kept only once the clock has moved on from the last change to the host.
make_lasting_copy() {
    run_do -- true
    compgen -G "$RESULTS/cache/.csbx-scratch-*/etc/*/stamps"
}

shows_shipped_files() {
    mock_host
    ship 'app/two words' shipped
    ship app/old shipped obsolete
    ship app/edited shipped
    echo password=planted >>"$ETC/app/edited"
    put app/local planted
    ship app/private planted
    ship closed/file planted
    chmod 600 "$ETC/app/private"
    chmod 750 "$ETC/closed"
    ship apt/sources.list.d/site.list planted
    ship pip.conf planted
    put unpackaged/file planted
    put ssl/certs/local.pem certificate
    put ssl/certs/server.pem '-----BEGIN PRIVATE KEY----- planted'

    put app/plain shipped
    put app/from-template template
    put app/from-answers planted
    printf '%s  %s\n' "$(digest shipped)" etc/app/plain "$(digest template)" usr/share/app/template >"$DPKG/info/sample.md5sums"
    printf '%s  %s\n' "$(digest template)" /etc/app/from-template "$(digest planted)" /etc/app/from-answers \
        >"$RESULTS/lib/ucf/hashfile"

    ln -s /usr/bin/env "$ETC/app/to-usr"
    ln -s ../app/plain "$ETC/app/to-shown"
    ln -s to-shown "$ETC/app/to-link"
    ln -s local "$ETC/app/to-local"
    ln -s /srv/planted "$ETC/app/to-elsewhere"
    assert_shown app/{from-template,old,plain,to-link,to-shown,to-usr,'two words'} ssl/certs/local.pem
    run_do -- sh -c 'cat /etc/app/to-link; stat -c "%U %a %y" /etc/app/old; test ! -e /etc/unpackaged'
    assert_output shipped "root $(TZ=UTC stat -c '%a %y' "$ETC/app/old")"
    run -1 grep -r planted "$RESULTS/cache/"
}

@test "of /etc a job gets the files that are as a package shipped them, and no others" {
    for_each_caller shows_shipped_files
}

@test "the kept copy of /etc is used again, and follows every change to the host at once" {
    call_as user
    mock_host
    ship app/file same-size
    eventually make_lasting_copy
    local before
    before=$(copies)
    assert_shown app/file
    assert_equal "$(copies)" "$before"

    touch -r "$ETC/app/file" time
    echo SAME-SIZE >"$ETC/app/file"
    touch -r time "$ETC/app/file"
    assert_shown
    eventually make_lasting_copy
    echo same-size >"$ETC/app/file"
    assert_shown app/file
    eventually make_lasting_copy
    chmod 700 "$ETC/app"
    assert_shown
    chmod 755 "$ETC/app"
    eventually make_lasting_copy
    ln -s file "$ETC/app/link"
    assert_shown app/file app/link
    put app/new text
    eventually make_lasting_copy
    echo " /etc/app/new $(digest text)" >>"$DPKG/status"
    assert_shown app/file app/link app/new
    [[ $(copies | wc -l) == 1 ]]
}

@test "a damaged copy of /etc is made again, and one that a job is using stays" {
    call_as user
    mock_host
    ship app/file text
    eventually make_lasting_copy
    rm "$RESULTS"/cache/.csbx-scratch-*/etc/*/etc/app/file
    assert_shown app/file
    truncate -s -1 "$RESULTS"/cache/.csbx-scratch-*/etc/*/stamps
    assert_shown app/file

    mkfifo input
    caller_csbx 'do' -- sh -c 'echo started; read -r _; cat /etc/app/file' <>input >seen 3>&- &
    eventually test -s seen
    echo edited >"$ETC/app/file"
    assert_shown
    echo >input
    wait $!
    assert_equal "$(<seen)" $'started\ntext'
}

@test "a job does not run with an outdated copy of /etc that cannot be made again" {
    call_as user
    mock_host
    ship app/file text
    eventually make_lasting_copy
    echo edited >"$ETC/app/file"
    chmod u-w "$RESULTS"/cache/.csbx-scratch-*/etc
    run --separate-stderr caller_csbx 'do' --report "$REPORT" -- echo ran </dev/null
    assert_equal "$status:$output" 125:
    assert_contains "$stderr" "cannot copy the host's settings" "permission denied"
    assert_contains "$(<"$REPORT")" "cannot copy the host's settings"
}

@test "without room for the copy of /etc, no part of it stays, and --scratch is the way out" {
    call_as root
    mkdir scratch
    # The test's own folder may be in one of the two places that this covers.
    run --separate-stderr unshare --mount sh -c 'exec 3<"$0"; mount --bind scratch /mnt; cd /
        mount -t tmpfs -o size=64k none /tmp; mount --bind /tmp /var/tmp; export XDG_CACHE_HOME=/tmp
        /proc/self/fd/3 do -- echo ran; echo $?; find /tmp -type f
        /proc/self/fd/3 do --scratch /mnt -- echo ran' "$DO_CSBX" </dev/null
    assert_output 125 ran
    assert_contains "$stderr" "cannot copy the host's settings" "--scratch" "no space left"
}

@test "a job has the system's accounts and groups, and no person's" {
    call_as root
    mock_host
    put passwd $'root:hash:0:0:Name:/root:/bin/bash\nweb:hash:33:33:Name:/var/www:/bin/false\nold:x:501:20::/home/old:/bin/sh
person:x:1000:1000::/home/person:/bin/sh\nowner:x:64030:33::/srv:/bin/false\n+::::::'
    put group $'adm:hash:4:person\nperson:x:1000:\ntty:x:5:person'
    echo 'owner adm 755 /usr/bin/tool' >"$DPKG/statoverride"
    run_do -- cat /etc/passwd /etc/group
    assert_output root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/home/nobody:/bin/sh web:x:33:33::/var/www:/bin/false \
        owner:x:64030:33::/srv:/bin/false root:x:0: tty:x:5: nogroup:x:65534: adm:x:4:
    run_do --user web -- sh -c 'id; echo ~; grep -c ^web: /etc/passwd'
    assert_output "uid=33(web) gid=33(web) groups=33(web)" /home/web 1
}

blanks_credentials() {
    install -D -m 644 /dev/stdin local/etc/npmrc <<<planted
    DO_LAUNCHER=(unshare --mount sh -c 'mount --bind "$0" /usr/local && exec "$@"' "$WORK/local")
    run_do -- cat /usr/local/etc/npmrc
    assert_output
    run_do --ro /usr/local/etc/npmrc -- cat /usr/local/etc/npmrc
    assert_output planted
}

@test "npm's machine-wide settings in /usr are empty, unless an option shows them" {
    for_each_caller blanks_credentials
}

@test "a job's own edit of a made-up file in /etc is among its changes" {
    call_as user
    run_do --changes "$CHANGES" -- sh -c 'echo new:x:7777: >>/etc/group'
    assert_equal "$(tar -tf "$CHANGES" | grep -v '/$')" etc/group
    assert_equal "$(tar -xOf "$CHANGES" etc/group | tail -n 1)" new:x:7777:
}

@test "apt-get installs a local package into the throwaway root, without the host's sources" {
    call_as user
    local name=csbx-test-$$
    install -D /dev/stdin "package/usr/bin/$name" <<<$'#!/bin/sh\necho installed'
    install -D -m 644 /dev/stdin package/DEBIAN/control <<END
Package: $name
Version: 1
Architecture: all
Maintainer: a <a@example.test>
Depends: libc6, passwd
Description: sample
END
    install /dev/stdin package/DEBIAN/postinst <<END
#!/bin/sh -e
useradd --system sample
chfn -f Sample sample
chown sample:adm /usr/bin/$name
END
    dpkg-deb --root-owner-group --build package sample.deb
    run_do --ro sample.deb -- sh -ec 'apt-get install -y ./sample.deb >&2; "$1"; stat -c %U:%G "/usr/bin/$1"
        find /etc/apt /var/lib/apt/lists /var/cache/debconf -type f ! -name lock' - "$name"
    assert_output installed sample:adm
    [[ ! -e /usr/bin/$name ]]
    run ! dpkg-query --status "$name"
}
