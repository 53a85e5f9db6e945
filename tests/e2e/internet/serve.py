"""serve.py FOLDER: the servers of internet.bash. Run it in a new network namespace. It prints a line when it
is ready, and ends when its input has a line or ends.

Every address, the loopback's too, has:
    80, 8080  HTTP. GET serves FOLDER/web, and PUT answers with the body's length.
    443       the same over TLS, with a key exchange that makes most clients send a second hello
    7         echo, over TCP and UDP
    22        a greeting, and then echo
    9         discard, which notes the count of bytes and how they ended
    13        a few bytes and a reset, once the client has sent one
    53        DNS, over UDP and TCP
"""
import http.server
import ipaddress
import socket
import ssl
import struct
import subprocess
import sys
import threading

FOLDER = sys.argv[1]
ADDRESSES = ["203.0.113.1", "203.0.113.2", "203.0.113.53", "2001:db8::1"]
A, CNAME, TXT, AAAA = 1, 5, 16, 28

# Any other name under example.test or other.test has the first address.
ZONE = {
    "second.example.test": ["203.0.113.2"],
    "six.example.test": ["2001:db8::1"],
    "loopback.example.test": ["127.0.0.1", "::ffff:127.0.0.1"],
    "long.example.test": ["203.0.113.2"],  # only over TCP
    "missing.example.test": None,
    "empty.example.test": [],
    "blank.example.test": [],
    "blank.other.test": None,
    "four.other.test": ["203.0.113.2", "2001:db8::1"],
}
# The server leaves it to the client to follow these.
ALIASES = {"alias.example.test": "middle.other.test", "middle.other.test": "second.example.test"}

seen = open(f"{FOLDER}/seen", "a", buffering=1)


def note(*words):
    seen.write(" ".join(map(str, words)) + "\n")


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def encode_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def record(name, kind, data):
    return encode_name(name) + struct.pack("!HHIH", kind, 1, 60, len(data)) + data


def find_records(name, kind):
    if name in ALIASES:
        return [record(name, CNAME, encode_name(ALIASES[name]))]
    known = name.endswith((".example.test", ".other.test"))
    addresses = ZONE.get(name, ADDRESSES[:1] if known else None)
    if addresses is None:
        return None
    if kind == TXT:
        return [record(name, TXT, b"\4text")]
    packed = [ipaddress.ip_address(address).packed for address in addresses]
    return [record(name, kind, data) for data in packed if len(data) == {A: 4, AAAA: 16}.get(kind)]


def answer(query, over_tcp):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode())
        at += 1 + query[at]
    name, kind, end = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big"), at + 5
    note("dns", name, kind, *(["and", query[end:]] if query[end:] else []))
    records = find_records(name.lower(), kind)
    flags = 0x8180 if records is not None else 0x8183
    if name == "long.example.test" and not over_tcp:
        records, flags = [], 0x8380
    if name == "failing.example.test":
        records, flags = [], 0x8182
    records = records or []
    return query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + query[12:end] + b"".join(records)


def dns_stream(connection):
    while length := connection.recv(2, socket.MSG_WAITALL):
        reply = answer(connection.recv(int.from_bytes(length, "big"), socket.MSG_WAITALL), True)
        connection.sendall(len(reply).to_bytes(2, "big") + reply)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        note("http", self.headers["Host"] if parsed else None, self.requestline)
        return parsed

    def read_chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def do_PUT(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.read_chunks())
        reply = f"{len(body)}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)


def web(connection):
    Web(connection, connection.getpeername(), None, directory=f"{FOLDER}/web")


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{FOLDER}/certificate.pem", f"{FOLDER}/key.pem")
tls.set_ecdh_curve("prime256v1")
tls.sni_callback = lambda connection, name, context: note("tls", name)


def secure_web(connection):
    with tls.wrap_socket(connection, server_side=True) as wrapped:
        web(wrapped)


def echo(connection):
    note("tcp", connection.getsockname()[0].removeprefix("::ffff:"))
    while data := connection.recv(65536):
        connection.sendall(data)


def greet(connection):
    connection.sendall(b"SSH-2.0-test\r\n")
    echo(connection)


def discard(connection):
    count = 0
    try:
        while data := connection.recv(65536):
            count += len(data)
        note("discarded", count, "end")
    except ConnectionResetError:
        note("discarded", count, "reset")


def reset(connection):
    connection.recv(1)
    connection.sendall(b"last")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def handle(handler, connection):
    with connection:
        try:
            handler(connection)
        except (OSError, ValueError):
            pass


def serve_streams(listener, handler):
    while True:
        spawn(handle, handler, listener.accept()[0])


def echo_datagram(data, address):
    note("udp", address, len(data))
    return data


def dns_datagram(query, address):
    note("asked at", address)
    return answer(query, False)


def serve_datagrams(server, handler):
    while True:
        data, peer = server.recvfrom(65536)
        server.sendto(handler(data, server.getsockname()[0]), peer)


def main():
    commands = ["link set lo up"]
    commands += [f"address add {each} dev lo" + " nodad" * (":" in each) for each in ADDRESSES]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
    streams = {80: web, 8080: web, 443: secure_web, 7: echo, 22: greet, 9: discard, 13: reset, 53: dns_stream}
    for port, handler in streams.items():
        listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        spawn(serve_streams, listener, handler)
    for address in ADDRESSES + ["127.0.0.1"]:
        for port, handler in {7: echo_datagram, 53: dns_datagram}.items():
            server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
            server.bind((address, port))
            spawn(serve_datagrams, server, handler)
    print("ready", flush=True)
    sys.stdin.readline()


main()
