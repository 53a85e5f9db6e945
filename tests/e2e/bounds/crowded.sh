#!/bin/bash
# crowded.sh COMMAND...: runs it with 71 interfaces, over 140 addresses and 300 routes. It is for a new namespace.
set -euo pipefail

{
    printf 'link add near%d type veth\n' {1..35}
    printf '%s\n' 'link set near1 addrgenmode none' 'link set near1 up'
    printf 'address add 192.0.2.%d/32 dev near1\n' {1..140}
    printf 'route add %s/32 dev near1\n' {198.51.100,203.0.113}.{1..150}
} | ip -batch -
exec "$@"
