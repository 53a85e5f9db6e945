"""name_server.py ADDRESS: a DNS server there, to which every name has that address and no other record."""

import socket
import struct
import sys

HEADER_BYTES = 12
TYPE_A = b"\0\1"

server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
print("ready", flush=True)
while True:
    query, client = server.recvfrom(512)
    question = query[HEADER_BYTES:query.index(0, HEADER_BYTES) + 5]
    record = struct.pack("!HHHIH", 0xC000 | HEADER_BYTES, 1, 1, 60, 4) + socket.inet_aton(sys.argv[1])
    count = int(question[-4:-2] == TYPE_A)
    server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, count, 0, 0) + question + record * count, client)
