"""epoll_cost.py HOST NUMBER...: for each number of idle connections to HOST's echo server, prints the
microseconds that epoll_wait takes to report one more connection, which is ready."""

import select
import socket
import statistics
import struct
import sys
import time

BATCHES, CALLS = 51, 200


def connect(poller: select.epoll) -> socket.socket:
    """Returns a connection that has a reply waiting."""
    connection = socket.socket()
    # A reset at the end leaves no TIME_WAIT to slow the next trial.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.connect((sys.argv[1], 7000))
    connection.sendall(b"hello")
    connection.recv(1, socket.MSG_PEEK)
    poller.register(connection, select.EPOLLIN)
    return connection


def time_batch(poller: select.epoll) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        poller.poll(1, 8)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    poller = select.epoll()
    ready = connect(poller)
    idle: list[socket.socket] = []
    for number in map(int, sys.argv[2:]):
        while len(idle) < number:
            idle.append(connect(poller))
            idle[-1].recv(100)
        assert poller.poll(1) == [(ready.fileno(), select.EPOLLIN)]
        print(statistics.median(time_batch(poller) for _ in range(BATCHES)))


main()
