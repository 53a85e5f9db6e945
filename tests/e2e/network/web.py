"""web.py IPV4 IPV6: DNS for ipv4.test and ipv6.test on those addresses, and HTTP and HTTPS for /srv."""

import functools
import hashlib
import http.server
import socket
import ssl
import struct
import sys
import threading

A, AAAA = 1, 28
RECORDS = {
    b"\4ipv4\4test\0": (A, socket.inet_pton(socket.AF_INET, sys.argv[1])),
    b"\4ipv6\4test\0": (AAAA, socket.inet_pton(socket.AF_INET6, sys.argv[2])),
}


def answer(query):
    name = query[12:query.index(0, 12) + 1]
    question = query[12:12 + len(name) + 4]
    kind, address = RECORDS.get(name, (None, b""))
    found = kind == int.from_bytes(question[-4:-2], "big")
    flags = 0x8580 if kind else 0x8583  # an authority's response: no error, or no such name
    reply = query[:2] + struct.pack("!5H", flags, 1, found, 0, 0) + question
    return reply + struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(address)) + address if found else reply


def serve_names(server):
    while True:
        query, client = server.recvfrom(512)
        server.sendto(answer(query), client)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        """Answers as sha256sum would."""
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = f"{hashlib.sha256(body).hexdigest()}  -\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6

    def __init__(self, port):
        super().__init__(("::", port), functools.partial(Handler, directory="/srv"))

    def server_bind(self):
        """Unlike the inherited one, looks up no name."""
        self.socket.bind(self.server_address)


for family, address in zip((socket.AF_INET, socket.AF_INET6), sys.argv[1:]):
    names = socket.socket(family, socket.SOCK_DGRAM)
    names.bind((address, 53))
    threading.Thread(target=serve_names, args=[names]).start()
threading.Thread(target=Server(80).serve_forever).start()

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/srv/certificate.pem", "/tmp/key.pem")
secure = Server(443)
secure.socket = context.wrap_socket(secure.socket, server_side=True)
secure.serve_forever()
