"""Prints what the network's sysctls do to sockets."""
import errno
import socket
import struct

TCP_INFO_BACKLOG = 28


def attempt(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def setting(name):
    with open("/proc/sys/net/ipv4/" + name) as file:
        return file.read().strip()


for port in 79, 80:
    print(f"port {port}:", attempt(lambda: socket.socket().bind(("127.0.0.1", port))))
listener = socket.socket()
listener.bind(("127.0.0.1", 0))
listener.listen(100)
print("chosen port:", listener.getsockname()[1])
info = listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 64)
print("backlog:", *struct.unpack_from("I", info, TCP_INFO_BACKLOG))
print("keepalive:", listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))
print("v6 only:", socket.socket(socket.AF_INET6).getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY))
print("ping:", attempt(lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)))
print("shown:", setting("ip_forward"), setting("conf/lo/rp_filter"))
