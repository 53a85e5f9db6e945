"""api.py FOLDER KEY: the servers of secrets.bash, on every address. Each notes in FOLDER/seen what it is
sent, as "api HOST:PORT ...", where HOST is TLS's server name or else the Host header.

    8443, 9443  HTTPS, with the certificate FOLDER/api.pem
    7443        HTTPS, with a certificate that the caller does not trust
    8081        HTTP

/private/... serves FOLDER/web to a client that has $TOKEN, and /repository.git is git's. The paths under
/echo send back the Authorization header in many ways. Any other path is answered with its name.
"""
import base64
import gzip
import http.server
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
import zlib

FOLDER, KEY = sys.argv[1:]
seen = open(f"{FOLDER}/seen", "a", buffering=1)
stored = [b""]
go_on = threading.Semaphore(0)


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def start(self, status=200, reason=None, **fields):
        self.send_response(status, reason)
        for name, value in fields.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body, status=200, **fields):
        self.start(status, Content_Length=len(body), **fields)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def answer(self):
        given = self.headers["Authorization"] or ""
        plain = base64.b64decode(given[6:]).decode() if given.startswith("Basic ") else given
        name = getattr(self.connection, "name", None) or self.headers["Host"].rpartition(":")[0]
        self.body = self.read_body()
        seen.write(f"api {name}:{self.connection.getsockname()[1]} {self.requestline} {plain} "
                   f"{json.dumps(dict(self.headers))}\n")
        path = self.path.partition("?")[0]
        if path.startswith("/echo/"):
            getattr(self, "echo_" + path.split("/")[2])(given.encode())
        elif not path.startswith(("/private/", "/repository.git/")):
            self.reply(f"{self.command} {self.path} {len(self.body)}\n".encode())
        elif os.environ["TOKEN"] not in plain:
            self.reply(b"denied\n", 401, WWW_Authenticate='Basic realm="api"')
        elif path.startswith("/private/"):
            index = "index.html" * path.endswith("/")
            self.serve_file(f"{FOLDER}/web{path.removeprefix('/private')}{index}")
        else:
            self.serve_git(path)

    def serve_file(self, path):
        if not os.path.isfile(path):
            return self.reply(b"", 404)
        with open(path, "rb") as file:
            self.reply(file.read(), Content_Type="text/html")

    def serve_git(self, path):
        variables = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": FOLDER, "GIT_HTTP_EXPORT_ALL": "1",
                     "REMOTE_USER": "user", "PATH_INFO": path, "QUERY_STRING": self.path.partition("?")[2],
                     "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers["Content-Type"] or ""}
        output = subprocess.run(["git", "http-backend"], env=variables, input=self.body,
                                capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    def echo_body(self, given):
        stored[0] = given
        self.reply(given)

    def echo_stored(self, given):
        if self.headers["Range"]:
            return self.reply(stored[0][:20], 206)
        self.reply(stored[0])

    def echo_range(self, given):
        self.reply(given[:20], 206)

    def echo_head(self, given):
        self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n" % given)
        self.start(302, given.decode(), Location="/?" + urllib.parse.quote(given, safe=""),
                   Echo=given.decode(),
                   Content_Length=0)

    def echo_redirect(self, given):
        self.reply(b"", 307, Location=self.path.partition("?")[2])

    def echo_encoded(self, given):
        spellings = [base64.b64encode(b"ab"[:shift] + given + b"end") for shift in range(3)]
        self.reply(b"\n".join([*spellings, json.dumps(given.decode()).replace("/", "\\/").encode()]))

    def echo_chunks(self, given):
        """A chunk and a TLS record for each byte, with a silence in the middle of the value."""
        self.start(Transfer_Encoding="chunked")
        for index, byte in enumerate(given):
            self.chunk(bytes([byte]))
            time.sleep(0.05 if index == len(given) - 9 else 0)
        self.wfile.write(b"0\r\nEcho: %s\r\n\r\n" % given)

    def echo_close(self, given):
        self.start(Connection="close")
        self.wfile.write(given)

    def echo_cut(self, given):
        self.start(Content_Length=1000, Connection="close")
        self.wfile.write(given[:-1])

    def echo_gzip(self, given):
        self.reply(gzip.compress(given[:20]) + gzip.compress(given[20:] + bytes(1 << 20)),
                   Content_Encoding="gzip")

    def echo_bomb(self, given):
        self.reply(gzip.compress(bytes(1 << 20)) * 100, Content_Encoding="gzip")

    def echo_deflate(self, given):
        self.reply(zlib.compress(given), Content_Encoding="deflate")

    def echo_br(self, given):
        self.reply(given[::-1], Content_Encoding="br")

    def echo_events(self, given):
        """Each event waits until the client has said that it has the one before."""
        self.start(Transfer_Encoding="chunked", Content_Type="text/event-stream")
        for event in (b"data: one\n\n", b"no line end;", b"data: " + given + b"\n\n"):
            self.chunk(event)
            go_on.acquire()
        self.chunk(b"")

    def echo_next(self, given):
        go_on.release()
        self.reply(b"")

    def echo_socket(self, given):
        self.start(101, Upgrade="websocket", Connection="Upgrade")
        long = bytes(70000) + given
        frames = [(0x01, given[:20]), (0x89, given), (0x80, given[20:]), (0x82, long)]
        for first, payload in frames:
            length = bytes([len(payload)]) if len(payload) < 126 else b"\x7f" + len(payload).to_bytes(8,
                                                                                                      "big")
            self.wfile.write(bytes([first]) + length + payload)
        self.wfile.write(b"\x81\x04" + self.rfile.read(10)[6:])
        self.close_connection = True


def make_context(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.sni_callback = lambda connection, name, context: setattr(connection, "name", name)
    return context


def handle(connection, context):
    try:
        with context.wrap_socket(connection, server_side=True) if context else connection as ready:
            Api(ready, ready.getpeername(), None)
    except (OSError, ValueError):
        pass


def serve(listener, context):
    while True:
        threading.Thread(target=handle, args=(listener.accept()[0], context), daemon=True).start()


trusted = make_context(f"{FOLDER}/api.pem", KEY)
untrusted = make_context(f"{FOLDER}/certificate.pem", f"{FOLDER}/key.pem")
for port, tls in {8443: trusted, 9443: trusted, 7443: untrusted, 8081: None}.items():
    server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
    threading.Thread(target=serve, args=(server, tls)).start()
seen.write("api ready\n")
