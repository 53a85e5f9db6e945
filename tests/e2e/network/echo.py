"""Many connections on port 7000.

echo.py serve               returns once a child listens; that echoes, and adds how many connections it has
echo.py count HOST NUMBER   opens so many, uses each, and prints how many the server has at once
echo.py hold HOST           returns once a child has a connection, which that keeps for two minutes
"""

import os
import select
import socket
import sys
import time

PORT = 7000
BATCH = 100


def leave_to_child():
    if os.fork():
        os._exit(0)


def serve():
    listener = socket.create_server(("::", PORT), family=socket.AF_INET6, backlog=4096, dualstack_ipv6=True)
    leave_to_child()
    poller = select.epoll()
    poller.register(listener, select.EPOLLIN)
    clients = {}
    while True:
        for descriptor, _ in poller.poll():
            if descriptor == listener.fileno():
                client, _ = listener.accept()
                clients[client.fileno()] = client
                poller.register(client, select.EPOLLIN)
            elif not echo(clients[descriptor], len(clients)):
                clients.pop(descriptor).close()


def echo(client, count):
    try:
        word = client.recv(100)
        if word:
            client.sendall(b"%s %d" % (word, count))
        return bool(word)
    except ConnectionError:
        return False


def exchange(connections):
    """Returns the fewest connections that the server said it had."""
    for connection in connections:
        connection.sendall(b"%d" % connection.fileno())
    replies = [[int(word) for word in connection.recv(100).split()] for connection in connections]
    assert [reply[0] for reply in replies] == [connection.fileno() for connection in connections], replies
    return min(reply[1] for reply in replies)


def connect(host, number):
    """Returns once the server has accepted them, so that its backlog never overflows."""
    connections = [socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) for _ in range(number)]
    for connection in connections:
        connection.connect((host, PORT))
    exchange(connections)
    return connections


def count(host, number):
    batches = [connect(host, min(left, BATCH)) for left in range(int(number), 0, -BATCH)]
    print(min(exchange(batch) for batch in batches))


def hold(host):
    with connect(host, 1)[0]:
        leave_to_child()
        time.sleep(120)


if __name__ == "__main__":
    {"serve": serve, "count": count, "hold": hold}[sys.argv[1]](*sys.argv[2:])
