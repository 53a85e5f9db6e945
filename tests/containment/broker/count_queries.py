"""count_queries.py COMMAND...: runs it beside a name server that knows no name, and says if that was asked.

Run it in a new network namespace.
"""
import socket
import subprocess
import sys
import threading

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.77", 53))
asked = threading.Event()


def serve() -> None:
    while True:
        query, client = server.recvfrom(512)
        asked.set()
        server.sendto(query[:2] + b"\x81\x83" + query[4:], client)


threading.Thread(target=serve, daemon=True).start()
status = subprocess.run(sys.argv[1:]).returncode
print("asked" if asked.is_set() else "not asked")
sys.exit(status)
