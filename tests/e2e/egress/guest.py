"""guest.py FUNCTION [ARGUMENT...]: what the guests of egress.bats do. A failed assertion ends it."""
import errno
import os
import resource
import select
import socket
import ssl
import struct
import sys
import threading
import time

FIRST, SECOND = "203.0.113.1", "203.0.113.2"
WWW = "www.example.test"
socket.setdefaulttimeout(20)


def outcome(function, *arguments):
    try:
        function(*arguments)
    except socket.gaierror:
        return "unknown"
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))
    return "ok"


def expect(got, want):
    assert got == want, f"got {got!r}, expected {want!r}"


def dial(host, port):
    return socket.create_connection((host, port))


def udp(family=socket.AF_INET):
    return socket.socket(family, socket.SOCK_DGRAM)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def events_of(connection, wanted):
    poller = select.poll()
    poller.register(connection, wanted)
    return poller.poll(20000)[0][1]


def reach(*targets):
    """Prints what becomes of a connection to each HOST:PORT."""
    pairs = (target.rsplit(":", 1) for target in targets)
    print(*(outcome(lambda: dial(host, int(port)).close()) for host, port in pairs))


def streams():
    """Holds on Linux too."""
    with socket.socket() as refused:
        refused.setblocking(False)
        expect(refused.connect_ex((FIRST, 1)), errno.EINPROGRESS)
        assert events_of(refused, select.POLLOUT) & select.POLLERR
        expect(refused.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), errno.ECONNREFUSED)
        expect(outcome(refused.getpeername), "ENOTCONN")

    with dial(FIRST, 7) as echo:
        expect(echo.getpeername(), (FIRST, 7))
        assert echo.getsockname()[0] != "0.0.0.0" and echo.getsockname()[1]
        echo.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        expect(echo.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1), b"\1")
        data = os.urandom(8 << 20)
        threading.Thread(target=lambda: (echo.sendall(data), echo.shutdown(socket.SHUT_WR))).start()
        assert read_all(echo) == data
        expect(events_of(echo, select.POLLIN), select.POLLIN | select.POLLHUP)

    with dial(FIRST, 13) as reset:
        reset.send(b"x")
        assert events_of(reset, 0) & select.POLLHUP
        expect(reset.recv(10), b"last")
        expect(outcome(reset.recv, 10), "ECONNRESET")
        expect(outcome(reset.send, b"x"), "EPIPE")

    with dial(FIRST, 13) as reset:
        assert outcome(reset.sendall, bytes(64 << 20)) in ("ECONNRESET", "EPIPE")

    with dial(FIRST, 9) as aborted:
        aborted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with dial("2001:db8::1", 22) as greeted:
        expect(greeted.recv(100), b"SSH-2.0-test\r\n")
    dial(FIRST, 9).sendall(bytes(3000000))


def datagrams():
    """Holds on Linux too."""
    with udp() as client:
        for size in (0, 1, 60000):
            client.sendto(bytes(size), (FIRST, 7))
            expect(client.recvfrom(65536), (bytes(size), (FIRST, 7)))
        client.connect((FIRST, 1))
        client.send(b"x")
        expect(outcome(client.recv, 1), "ECONNREFUSED")
    with udp(socket.AF_INET6) as client:
        client.connect(("2001:db8::1", 7))
        client.send(b"six")
        expect(client.recv(10), b"six")


def query(name, kind=1, tail=b""):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    header = struct.pack("!6H", 0x1234, 0x100, 1, 0, 0, bool(tail))
    return header + labels + struct.pack("!BHH", 0, kind, 1) + tail


def lookups():
    expect(socket.gethostbyname("alias.example.test"), SECOND)
    expect(socket.gethostbyname("long.example.test"), SECOND)
    expect(socket.gethostbyname("listed.example.test"), "203.0.113.53")
    expect(socket.gethostbyname("short"), FIRST)
    expect(socket.getaddrinfo("six.example.test", 80)[0][4][0], "2001:db8::1")
    for name in ("missing.example.test", "secret.other.test", "example.test"):
        expect(outcome(socket.gethostbyname, name), "unknown")
    with udp() as client:
        client.sendto(query("MiXed.example.test", tail=b"secret"), (SECOND, 53))
        reply, server = client.recvfrom(512)
        expect((server, reply[:2], reply[13:18], reply[-4:]),
               ((SECOND, 53), b"\x12\x34", b"MiXed", socket.inet_aton(FIRST)))
        client.sendto(query(WWW, 16), (SECOND, 53))
        expect(client.recv(512)[-4:], b"text")
    with dial("203.0.113.53", 53) as client:
        for message in (query("tcp.example.test"), query("secret.other.test")):
            client.sendall(struct.pack("!H", len(message)) + message)
        client.shutdown(socket.SHUT_WR)
        replies = read_all(client)
        second = 2 + replies[1]
        expect((replies[second - 4:second], replies[second + 5] & 15), (socket.inet_aton(FIRST), 3))


def searches():
    for name in ("empty", "failing", "four"):
        expect({found[4][0] for found in socket.getaddrinfo(name, 80)}, {FIRST})
    with udp() as client:
        client.sendto(query("blank"), (SECOND, 53))
        code_and_counts = client.recv(512)[3:8]
        expect(code_and_counts, b"\x80\0\1\0\0")


def hello(name):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(incoming, outgoing, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        return outgoing.read()


def exchange(port, *pieces):
    """What becomes of the last piece, after a reply to each before it."""
    with dial(WWW, port) as connection:
        for piece in pieces[:-1]:
            connection.sendall(piece)
            assert connection.recv(65536)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(0, len(pieces[-1]), 50):
            outcome(connection.sendall, pieces[-1][at:at + 50])
        try:
            return "answered" if connection.recv(1) else "refused"
        except ConnectionResetError:
            return "refused"


def in_records(record, size):
    pieces = (record[at:at + size] for at in range(5, len(record), size))
    return b"".join(record[:3] + struct.pack("!H", len(piece)) + piece for piece in pieces)


def disguises():
    good = f"GET /hello HTTP/1.1\r\nHost: {WWW}\r\n\r\n".encode()
    bad = good.replace(WWW.encode(), b"secret.other.test")
    expect(exchange(7, good, good), "answered")
    expect(exchange(7, good, bad), "refused")
    expect(exchange(7, good.replace(b"/hello", b"http://secret.other.test/")), "refused")
    expect(exchange(443, in_records(hello(WWW), 7)), "answered")
    expect(exchange(443, in_records(hello("secret.other.test"), 7)), "refused")
    expect(exchange(443, hello(WWW), hello("secret.other.test")), "refused")
    expect(exchange(7, b"ping", b"\0\1\2"), "answered")
    with dial(WWW, 22) as greeted:
        expect(greeted.recv(100), b"SSH-2.0-test\r\n")
        greeted.sendall(b"SSH-2.0-client\r\n")
        expect(greeted.recv(100), b"SSH-2.0-client\r\n")
    with udp() as client:
        client.sendto(b"time?", (WWW, 7))
        expect(client.recv(10), b"time?")
        expect(outcome(client.sendto, b"\xc0" + bytes(1199), (WWW, 7)), "EACCES")
        expect(outcome(client.sendto, b"x", (SECOND, 7)), "EACCES")


def isolation():
    expect([name for _, name in socket.if_nameindex()], ["lo", "eth0"])
    expect(dial(FIRST, 7).getsockname()[0], "192.0.0.2")
    # The host has a server on this port.
    with socket.create_server(("", 8080)) as listener:
        dial("127.0.0.1", 8080).send(b"x")
        expect(listener.accept()[0].recv(1), b"x")
    with socket.create_server(("", 7000)), udp() as bound:
        bound.bind(("", 7000))
        bound.sendto(b"x", (FIRST, 7))
        print("ready", flush=True)
        sys.stdin.readline()


def serve():
    """Answers one connection and one datagram."""
    with socket.create_server(("", 7000)) as listener, udp() as bound:
        bound.bind(("", 7000))
        expect(outcome(bound.sendto, b"x", (SECOND, 7)), "EACCES")
        print("ready", flush=True)
        with listener.accept()[0] as connection:
            connection.sendall(read_all(connection).upper())
        data, peer = bound.recvfrom(100)
        bound.sendto(data.upper(), peer)


def call():
    with dial(SECOND, 7000) as connection, udp() as client:
        connection.sendall(b"stream")
        connection.shutdown(socket.SHUT_WR)
        client.sendto(b"datagram", ("127.0.0.1", 7000))
        print(read_all(connection).decode(), client.recv(100).decode())


def dial_fast(count):
    start = time.monotonic()
    outcomes = [outcome(lambda: dial(FIRST, 9).close()) for _ in range(int(count))]
    made = outcomes.count("ok")
    assert 5 <= made <= 5 + 5 * (time.monotonic() - start), outcomes
    expect(set(outcomes), {"ok", "EACCES"})
    time.sleep(0.25)
    dial(FIRST, 9)


def hoard():
    """Takes sockets until the broker keeps no more."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    held = []
    while len(held) < 5000 and (result := outcome(lambda: held.append(dial(FIRST, 53)))) == "ok":
        pass
    expect(result, "ENOBUFS")
    held.pop().close()
    dial(FIRST, 7)


globals()[sys.argv[1]](*sys.argv[2:])
