"""decoy.py HOST:PORT[:NAME]...: sends each a TLS hello for NAME with a decoy ECH extension, as browsers do,
and prints how it was answered. With a NAME that starts with `+`, a CONNECT request goes first."""
import os
import socket
import ssl
import sys


def make_hello(name):
    sent = ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        pass
    body = sent.read()[9:]
    at = 34
    for width in 1, 2, 1:  # the session, the suites and the compression methods
        at += width + int.from_bytes(body[at:at + width], "big")
    decoy = b"\0\0\1\0\1" + os.urandom(1) + vector(os.urandom(32)) + vector(os.urandom(144))
    body = body[:at] + vector(b"\xfe\x0d" + vector(decoy) + body[at + 2:])
    return b"\x16\3\1" + vector(b"\1\0" + vector(body))


def vector(data):
    return len(data).to_bytes(2, "big") + data


def try_hello(host, port, name=None):
    name = name or host
    request = f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode() if name[0] == "+" else b""
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(request + make_hello(name.lstrip("+")))
        try:
            return "answered" if connection.recv(6)[::5] == b"\x16\2" else "unanswered"
        except ConnectionResetError:
            return "reset"


print(*(try_hello(*target.split(":")) for target in sys.argv[1:]))
