# shellcheck shell=bash
# compile.sh COMPILER LINK-FLAG...
"$1" -fPIE -c /mnt/hello.c
for flag in "${@:2}"; do
    "$1" "$flag" -pthread -o hello hello.o
    ./hello "$flag"
done
