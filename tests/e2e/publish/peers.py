"""peers.py FUNCTION [ARGUMENT...]: servers for the sandbox, and their clients for the host."""
import hashlib
import os
import socket
import struct
import sys
import threading
import time


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def answer(connection):
    """The first byte says what to do."""
    with connection:
        order = connection.recv(1)
        if order == b"w":
            connection.sendall(f"{connection.getpeername()[0]} to {connection.getsockname()[0]}".encode())
        elif order == b"s":
            digest = hashlib.sha256()
            while data := connection.recv(65536):
                digest.update(data)
            connection.sendall(digest.hexdigest().encode())
        elif order == b"r":
            reset(connection)
        elif order == b"q":
            os._exit(0)
        else:
            try:
                while data := connection.recv(65536):
                    connection.sendall(data)
            except OSError as error:
                print(type(error).__name__, flush=True)


def accept_all(listener):
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def serve(*endpoints):
    for endpoint in endpoints:
        address, port = endpoint.rsplit(":", 1)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, int(port)), family=family, backlog=2)
        threading.Thread(target=accept_all, args=(listener,), daemon=True).start()
    print("ready", flush=True)
    time.sleep(100)


def call(address, port, order):
    connection = socket.create_connection((address, int(port)), timeout=60)
    connection.sendall(order.encode())
    return connection


def ask(address, port, order):
    try:
        print(call(address, port, order).recv(100).decode())
    except OSError as error:
        print(type(error).__name__)


def half_close(port):
    data = os.urandom(8 << 20)
    connection = call("127.0.0.1", port, "s")
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read() == hashlib.sha256(data).hexdigest())


def push_back(port):
    """Writes without reading the echo, which has to stall long before 256 MiB; then all of it comes back."""
    connection = call("127.0.0.1", port, "e")
    connection.settimeout(0.3)
    sent = 0
    try:
        while sent < 256 << 20:
            sent += connection.send(bytes(1 << 20))
    except TimeoutError:
        connection.settimeout(60)
        connection.shutdown(socket.SHUT_WR)
        print(len(connection.makefile("rb").read()) == sent)


def crowd(port):
    """Far more callers at once than the server's backlog holds."""
    connections = [call("127.0.0.1", port, "e!") for _ in range(100)]
    print(sum(connection.recv(1) == b"!" for connection in connections))


def abort(port):
    with call("127.0.0.1", port, "e!") as connection:
        connection.recv(1)
        reset(connection)


def hold(*endpoints):
    """Keeps connections to echo servers, and at each line of input says which of them still work."""
    connections = []
    for endpoint in endpoints:
        kind, host, port = endpoint.split(":")
        connection = socket.socket(type=socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
        connection.settimeout(60)
        connection.connect((host, int(port)))
        connections.append(connection)
    while True:
        print(*map(try_echo, connections), flush=True)
        if not sys.stdin.readline():
            return


def try_echo(connection):
    try:
        connection.send(b"e!")
        return "ok" if connection.recv(2) else "end"
    except OSError as error:
        return type(error).__name__


globals()[sys.argv[1]](*sys.argv[2:])
