"""Small servers and clients, for the guest, the peer and the container's namespace alike.

sharing.py serve HOST PORT WORD     returns once a child answers all TCP and UDP to there with WORD
sharing.py ask HOST PORT            prints the answers over TCP and over UDP, or the errors
sharing.py crowd HOST PORT WORD     asks on many sockets at once, and prints how many had just that answer
sharing.py join GROUP PORT          joins a multicast group on eth0, and prints all that comes until "end"
sharing.py tell GROUP PORT          sends the group "news" and "end"
sharing.py outlive PORT             serves one connection, which it keeps after it has closed its listener
sharing.py talk HOST PORT FLAG      asks twice on one connection, the second time once the file FLAG exists
"""

import errno
import os
import select
import socket
import struct
import sys
import time

CROWD = 100


def open_socket(host, kind):
    opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    opened.settimeout(20)
    return opened


def serve(host, port, word):
    listener, datagrams = open_socket(host, socket.SOCK_STREAM), open_socket(host, socket.SOCK_DGRAM)
    for each in (listener, datagrams):
        each.bind((host, int(port)))
    listener.listen(4 * CROWD)
    if os.fork():
        return
    for descriptor in range(3):
        os.dup2(os.open("/dev/null", os.O_RDWR), descriptor)
    watched = [listener, datagrams]
    while readable := select.select(watched, [], [], 120)[0]:
        for ready in readable:
            if ready is listener:
                watched.append(listener.accept()[0])
            elif ready is datagrams:
                datagrams.sendto(word.encode(), datagrams.recvfrom(100)[1])
            elif exchange(ready, word, answers=True) != "?":
                watched.remove(ready)
                ready.close()


def exchange(connection, word="?", answers=False):
    """Returns what came, or the name of the error."""
    try:
        if not answers:
            connection.send(word.encode())
        received = connection.recv(100)
        if answers and received:
            connection.send(word.encode())
        return received.decode()
    except OSError as error:
        return errno.errorcode.get(error.errno, "timeout")


def ask_over(kind, host, port):
    with open_socket(host, kind) as connection:
        failure = connection.connect_ex((host, int(port)))
        return errno.errorcode[failure] if failure else exchange(connection)


def ask(host, port):
    print(ask_over(socket.SOCK_STREAM, host, port), ask_over(socket.SOCK_DGRAM, host, port))


def crowd(host, port, word):
    sockets = [open_socket(host, kind) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM) * CROWD]
    for each in sockets:
        each.connect((host, int(port)))
    answered = [each for each in sockets if exchange(each) == exchange(each) == word]
    print(len(answered) - len(select.select(answered, [], [], 0.2)[0]))
    if not os.fork():
        for descriptor in range(3):
            os.close(descriptor)
        time.sleep(30)


def join(group, port):
    with open_socket(group, socket.SOCK_DGRAM) as member:
        packed, index = socket.inet_pton(member.family, group), socket.if_nametoindex("eth0")
        if member.family == socket.AF_INET:
            member.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP, struct.pack("4s4xi", packed, index))
        member.bind(("", int(port)))
        if member.family == socket.AF_INET6:
            member.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, struct.pack("16si", packed, index))
        print("ready", flush=True)
        while (received := member.recv(100)) != b"end":
            print(received.decode())


def tell(group, port):
    with open_socket(group, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        for word in (b"news", b"end"):
            sender.sendto(word, (group, int(port)))


def outlive(port):
    with socket.create_server(("", int(port))) as listener:
        print("ready", flush=True)
        connection = listener.accept()[0]
    while exchange(connection, "kept", answers=True) == "?":
        pass


def talk(host, port, flag):
    with socket.create_connection((host, int(port)), 20) as connection:
        print(exchange(connection), "ready", sep="\n", flush=True)
        while not os.path.exists(flag):
            time.sleep(0.05)
        print(exchange(connection))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
