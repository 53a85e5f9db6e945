"""Socket options between a guest and a server outside. Each check prints its name once it has held.

options.py serve            echoes on TCP and UDP; after "call PORT" it connects back, and echoes to there
options.py check NEAR FAR   the server's addresses on the link and beyond the gateway
"""

import ctypes
import errno
import select
import socket
import struct
import sys
import threading

PORT = 7000
SO_ATTACH_FILTER, SO_DETACH_FILTER, TCP_INQ, UDP_SEGMENT = 26, 27, 36, 103
UDP_HEADER = 8


def echo(client, host):
    target = client
    while data := client.recv(1 << 16):
        if data.startswith(b"call "):
            target = socket.create_connection((host, int(data.split()[1])))
            client.sendall(b"called")
        else:
            target.sendall(data)


def serve():
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", PORT))
    listener = socket.create_server(("", PORT))
    while True:
        if datagrams in select.select([datagrams, listener], [], [])[0]:
            datagrams.sendto(*datagrams.recvfrom(1 << 16))
        else:
            client, (host, _) = listener.accept()
            threading.Thread(target=echo, args=(client, host)).start()


def connect(kind, host):
    connection = socket.socket(type=kind)
    connection.connect((host, PORT))
    return connection


def is_silent(connection):
    return not select.select([connection], [], [], 0.1)[0]


def keep_at_most(connection, size):
    code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, size))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(code)))


def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno


def deferred_accept(near, far):
    listener = socket.create_server(("", 0))
    listener.setsockopt(socket.SOL_TCP, socket.TCP_DEFER_ACCEPT, 100)
    control = connect(socket.SOCK_STREAM, near)
    control.sendall(b"call %d" % listener.getsockname()[1])
    assert control.recv(9) == b"called" and is_silent(listener)
    control.sendall(b"request")
    assert listener.accept()[0].recv(9) == b"request"


def information(near, far):
    connection = connect(socket.SOCK_STREAM, far)
    connection.setsockopt(socket.SOL_TCP, TCP_INQ, 1)
    connection.sendall(b"abcdef")
    assert connection.recvmsg(2, 64)[1][0][2] == struct.pack("i", 4)
    info = connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 136)
    timeout, _, segment = struct.unpack_from("III", info, 8)
    assert timeout >= 200000 and 500 < segment < 1500, (timeout, segment)
    assert struct.unpack_from("Q", info, 128) == (6,)


def small_buffers(near, far):
    connection = connect(socket.SOCK_STREAM, far)
    for name in socket.TCP_NOTSENT_LOWAT, socket.TCP_WINDOW_CLAMP, socket.TCP_QUICKACK, socket.TCP_CORK:
        connection.setsockopt(socket.SOL_TCP, name, 8192)
    data = bytes(range(256)) * 1024
    threading.Thread(target=connection.sendall, args=(data,)).start()
    assert connection.recv(len(data), socket.MSG_WAITALL) == data


def filters(near, far):
    datagrams, stream = connect(socket.SOCK_DGRAM, near), connect(socket.SOCK_STREAM, near)
    keep_at_most(datagrams, UDP_HEADER + 2)
    datagrams.send(b"long")
    assert datagrams.recv(9) == b"lo"
    keep_at_most(stream, 0)
    stream.sendall(b"later")
    assert is_silent(stream)
    stream.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
    assert stream.recv(9) == b"later"


def segments(near, far):
    datagrams = connect(socket.SOCK_DGRAM, near)
    datagrams.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1200)
    datagrams.send(bytes(3000))
    assert [len(datagrams.recv(4000)) for _ in range(3)] == [1200, 1200, 600]
    datagrams.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 2000)
    assert error_of(datagrams.send, bytes(3000)) == errno.EMSGSIZE


def no_routing(near, far):
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        connection = socket.socket(type=kind)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)
        assert error_of(connection.connect, (far, PORT)) == errno.ENETUNREACH
        connection.connect((near, PORT))


def check(near, far):
    for each in deferred_accept, information, small_buffers, filters, segments, no_routing:
        each(near, far)
        print(each.__name__, flush=True)


if __name__ == "__main__":
    {"serve": serve, "check": check}[sys.argv[1]](*sys.argv[2:])
