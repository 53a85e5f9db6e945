"""peer.py serve|ask PATH [COUNT]: an echo server on a Unix socket, which tells its peer its uid; a client."""
import errno
import os
import socket
import struct
import sys

role, path, count = sys.argv[1], sys.argv[2], int((sys.argv[3:] or [1])[0])
if role == "serve":
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.utime(path)
    listener.listen(2)
    open(path + ".ready", "w").close()
    for _ in range(count):
        with listener.accept()[0] as connection:
            _, uid, _ = struct.unpack("iii", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            connection.sendall(b"%d " % uid + connection.makefile("rb").read())
    sys.exit()

payload = b"x" * 1000000
clients = [socket.socket(socket.AF_UNIX) for _ in range(count)]
try:
    for client in clients:
        client.connect(path)
except OSError as error:
    print(errno.errorcode[error.errno])
    sys.exit()
for client in clients:
    client.sendall(payload)
    client.shutdown(socket.SHUT_WR)
    uid, echo = client.makefile("rb").read().split()
    print(uid.decode(), "echoed" if echo == payload else "garbled")
