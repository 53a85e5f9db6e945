"""flooded.py COMMAND...: runs it beside a server on loopback port 80, which sends until its caller goes."""
import os
import signal
import socket
import sys

listener = socket.create_server(("127.0.0.1", 80))
if os.fork():
    os.execvp(sys.argv[1], sys.argv[1:])
os.closerange(0, listener.fileno())
signal.alarm(60)
connection, _ = listener.accept()
try:
    while True:
        connection.sendall(bytes(65536))
except ConnectionError:
    pass
