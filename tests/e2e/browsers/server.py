"""server.py FOLDER: runs beside the servers of internet.bash, until it is killed.

    4443  TLS 1.3, shaking hands with one client at a time
    4442  the same with TLS 1.2 alone
    8081  HTTP that agrees to each upgrade to HTTP/2, and otherwise answers with the headers Host and Last
"""
import http.server
import ssl
import sys
import threading


class Upgrading(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if self.headers["Upgrade"] == "h2c":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
            self.wfile.write(b"\0\0\0\4\0\0\0\0\0")
            self.rfile.read()
            return
        body = f"{self.headers['Host']} {self.headers['Last']}\n".encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


for port, version in (4443, ssl.TLSVersion.TLSv1_3), (4442, ssl.TLSVersion.TLSv1_2), (8081, None):
    server = http.server.ThreadingHTTPServer(("", port), Upgrading)
    if version:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{sys.argv[1]}/certificate.pem", f"{sys.argv[1]}/key.pem")
        context.maximum_version = version
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
threading.Event().wait()
