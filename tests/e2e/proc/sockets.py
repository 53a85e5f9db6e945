"""Runs a shell command while sockets of each kind are open, some with unread bytes."""

import socket
import subprocess
import sys

listener = socket.create_server(("127.0.0.1", 7000))
client = socket.create_connection(listener.getsockname())
server, _ = listener.accept()
client.send(b"abc")
near, far = socket.socketpair()
near.send(b"hello")
datagrams = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 0))
events = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 15)  # NETLINK_KOBJECT_UEVENT
events.bind((0, 1))
subprocess.run(sys.argv[1], shell=True, check=True)
