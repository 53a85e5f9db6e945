"""guest.py FUNCTION: clients of api.py, for the tests of --secret and --allow-http."""
import base64
import http.client
import io
import os
import socket
import ssl
import sys

HOST, PORT = "api.example.test", 8443
STAND_IN = os.environ.get("TOKEN", "none")
BEARER = f"Bearer {STAND_IN}"
# These are the checks of Python 3.13.
TLS = ssl.create_default_context()
TLS.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN


def connect(name=HOST, context=TLS):
    return context.wrap_socket(socket.create_connection((HOST, PORT), timeout=60), server_hostname=name)


def head(line, *fields):
    host = [] if any(field.startswith("Host:") for field in fields) else [f"Host: {HOST}:{PORT}"]
    return "\r\n".join([line + " HTTP/1.1", *host, f"Authorization: {BEARER}", *fields, "", ""]).encode()


def exchange(request):
    with connect() as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def status(request):
    with connect() as connection:
        connection.sendall(request)
        return connection.makefile("rb").readline().split()[1].decode()


def fetch(path, connection=None, **fields):
    connection = connection or http.client.HTTPSConnection(HOST, PORT, context=TLS, timeout=60)
    connection.request("GET", path, headers={"Authorization": BEARER, **fields})
    return connection.getresponse()


def show(name, data):
    print(name, data.decode().replace(STAND_IN, "STAND-IN"))


def echoes():
    kept = http.client.HTTPSConnection(HOST, PORT, context=TLS, timeout=60)
    for name in ("body", "chunks", "gzip", "deflate"):
        show(name, fetch(f"/echo/{name}", kept, **{"Accept-Encoding": "gzip, br"}).read().rstrip(b"\0"))
    show("stored", fetch("/echo/stored", kept, Range="bytes=0-19", Authorization="none").read())
    *encoded, quoted = fetch("/echo/encoded", kept).read().split(b"\n")
    print("base64", [STAND_IN[2:-2].encode() in base64.b64decode(each) for each in encoded])
    show("json", quoted)
    basic = "Basic " + base64.b64encode(f"user:{STAND_IN}".encode()).decode()
    print("basic", fetch("/echo/body", kept, Authorization=basic).read().decode() == basic)
    show("close", fetch("/echo/close").read())
    for name in ("head", "chunks"):
        reply = exchange(head(f"GET /echo/{name}", "Connection: close"))
        print("raw", name, reply.count(STAND_IN.encode()), b"real-value" in reply)
    try:
        fetch("/echo/cut").read()
    except http.client.IncompleteRead as cut:
        print("cut", b"tok-" in cut.partial)
    print("unreadable", fetch("/echo/br").status, fetch("/echo/range").status, status(head("TRACE /")))


def streams():
    reply = fetch("/echo/events")
    for size in (len("data: one\n\n"), len("no line end;"), len(f"data: {BEARER}\n\n")):
        show("event", reply.read(size).strip())
        fetch("/echo/next").read()

    with connect() as connection:
        connection.sendall(head("GET /echo/socket", "Upgrade: websocket", "Connection: Upgrade",
                                "Sec-WebSocket-Extensions: permessage-deflate") + b"\x81\x84\0\0\0\0ping")
        frames = io.BytesIO(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])
    message = b""
    while start := frames.read(2):
        extended = frames.read({126: 2, 127: 8}.get(start[1], 0))
        length = int.from_bytes(extended or start[1:], "big")
        if start[0] & 8:
            show("control", frames.read(length))
            continue
        message += frames.read(length)
        if start[0] & 0x80:
            show("message", message.lstrip(b"\0"))
            message = b""


def forgeries():
    other = "www.example.test"
    print(status(head("GET /", f"Host: {other}")), status(head("GET /", f"Host: {HOST}:9443")),
          status(head(f"GET https://{other}/")), status(head(f"GET https://{HOST}@{other}/")),
          status(head(f"CONNECT {other}:443")), status(head("GET /", f"X-Forwarded-Host: {other}")))
    malformed = [("Content-Length: 1", "Transfer-Encoding: chunked"),
                 ("Content-Length: 1", "Content-Length: 1"),
                 ("Content-Length: +1",), ("Transfer-Encoding: gzip, chunked",),
                 ("Transfer_Encoding: chunked",),
                 ("Name : value",), ("Name: one", " folded"), ("Name: bare\nFeed: 1",),
                 (f"Host: {HOST}", f"Host: {other}")]
    print(*(status(head("POST /", *fields)) for fields in malformed))
    chunked = head("POST /", "Transfer-Encoding: chunked")
    print(status(chunked + b"1\nx\r\n0\r\n\r\n"), status(chunked + f"0\r\nHost: {other}\r\n\r\n".encode()),
          status(head("GET /", "Name: " + "x" * 70000)), status(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
    print(exchange(head("GET /one") + head("GET /two", f"Host: {other}")).count(b"HTTP/1.1 403"))


def paths():
    allowed = ["/simple", "/simple/", "/simple/a/b?q=../..", "/simple/a/../b", "/other/../simple/%61",
               "/@scope%2fname", f"https://{HOST}:{PORT}/simple/absolute"]
    refused = ["/", "/simplex", "/SIMPLE/a", "/simple/../admin", "/simple/%2e%2e/admin", "/simple/.%2E/admin",
               "/simple/..%2fadmin", "/simple/a%2fb", "/simple/..;/admin", "/simple/a;b", "/simple/..\\admin",
               "/simple/%5c", "/simple/%252e%252e/admin", "/simple/%c0%ae%c0%ae/admin", "/simple/%00",
               "/simple/%zz",
               "/simple//a", "//simple/a", "/../simple/a", "/simple/a#b", "/@scope%2f..",
               "/simple/a?_method=PUT",
               "*"]
    print(*(path for path in allowed if status(head(f"GET {path}")) != "200"),
          *(path for path in refused if status(head(f"GET {path}")) != "403"), "judged")
    overrides = ["X-HTTP-Method-Override: PUT", "x_http_method: PUT", "X-Original-URL: /admin",
                 "Content-Length: 1"]
    print(*(status(head("GET /simple/a", field)) for field in overrides), status(head("PUT /simple/a")))


def outcome(function):
    try:
        return function() or "closed"
    except OSError as error:
        return "reset" if isinstance(error, (ConnectionError, ssl.SSLError)) else error.strerror


def other_protocols():
    def talk(port, kind, data):
        with socket.socket(socket.AF_INET, kind) as connection:
            connection.settimeout(60)
            connection.connect((HOST, port))
            connection.sendall(data)
            return connection.recv(100)

    careless = ssl._create_unverified_context()
    only_http2 = ssl.create_default_context()
    only_http2.set_alpn_protocols(["h2"])
    print(outcome(lambda: talk(22, socket.SOCK_STREAM, b"SSH-2.0-guest\r\n")),
          outcome(lambda: talk(7, socket.SOCK_DGRAM, b"x")), outcome(lambda: connect(None, careless)),
          outcome(lambda: connect("second.example.test", careless)),
          outcome(lambda: connect(HOST, only_http2)))


def many_connections():
    connections = [socket.create_connection((HOST, 8081), timeout=60) for _ in range(400)]
    for connection in connections:
        connection.sendall(head("GET /simple/a", f"Host: {HOST}"))
    print(sum(connection.recv(12) == b"HTTP/1.1 200" for connection in connections))


def send_and_leave():
    with connect() as connection:
        connection.sendall(head("POST /farewell", "Content-Length: 1000000") + bytes(1000000))
    os._exit(0)


globals()[sys.argv[1]]()
