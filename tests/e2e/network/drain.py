"""A sender that ends while its bytes are still on their way, and a peer that is slow to take them.

drain.py send TARGET                  sends until there is no more room, closes, and prints the count
drain.py receive TARGET FLAG RESULT   returns once a child listens. That reads nothing until the file FLAG
                                      exists, then all, and writes the count and how it ended to RESULT.

TARGET is the path of a Unix socket, or an IPv4 address with the port 7000.
"""

import os
import socket
import sys
import time


def open_socket(target):
    if target.startswith("/"):
        return socket.socket(socket.AF_UNIX), target
    return socket.socket(), (target, 7000)


def send(target):
    connection, address = open_socket(target)
    connection.connect(address)
    connection.settimeout(0.5)
    count = 0
    try:
        while True:
            count += connection.send(bytes(65536))
    except TimeoutError:
        connection.close()
    print(count)


def receive(target, flag, result):
    listener, address = open_socket(target)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    os.umask(0)
    listener.bind(address)
    listener.listen()
    if os.fork():
        return
    listener.settimeout(60)
    connection = listener.accept()[0]
    listener.close()
    for _ in range(2400):
        if not os.path.exists(flag):
            time.sleep(0.05)
    count, ending = 0, "end"
    try:
        while data := connection.recv(65536):
            count += len(data)
    except ConnectionResetError:
        ending = "reset"
    with open(result, "w") as out:
        print(count, ending, file=out)


if __name__ == "__main__":
    {"send": send, "receive": receive}[sys.argv[1]](*sys.argv[2:])
