# shellcheck shell=bash
mkdir -p greet/{DEBIAN,usr/bin}
printf '%s\n' "Package: greet" "Version: 1" "Architecture: all" "Maintainer: test <test@example.com>" \
    "Description: greets" >greet/DEBIAN/control
printf '#!/bin/sh\necho configured >/etc/greet\n' >greet/DEBIAN/postinst
printf '#!/bin/sh\nprintf "greetings, "; cat /etc/greet\n' >greet/usr/bin/greet
chmod +x greet/DEBIAN/postinst greet/usr/bin/greet
dpkg-deb --build greet >&2

apt-get install -y ./greet.deb >&2
dpkg -s greet | sed -n 's/^Status: //p'
greet
