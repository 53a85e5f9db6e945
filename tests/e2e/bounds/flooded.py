"""flooded.py COMMAND...: runs it beside a server on loopback port 80, which sends until its caller goes."""
import socket
import subprocess
import sys
import threading


def flood(listener):
    connection, _ = listener.accept()
    try:
        while True:
            connection.sendall(bytes(65536))
    except ConnectionError:
        pass


# A thread, since a process could outlast the command for a moment and count as left behind.
threading.Thread(target=flood, args=(socket.create_server(("127.0.0.1", 80)),), daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:], timeout=60).returncode)
