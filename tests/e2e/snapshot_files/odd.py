"""odd.py make|show: makes files that the random operations do not, in /tmp and /work, or prints them."""
import os
import socket
import stat
import sys

DEPTH = 2500


def descend(top, step):
    os.chdir(top)
    for _ in range(DEPTH):
        step("n" * 9)
        os.chdir("n" * 9)


if sys.argv[1] == "make":
    socket.socket(socket.AF_UNIX).bind("/tmp/socket")
    with open("/tmp/sparse", "wb") as file:
        file.seek(1 << 40)
        file.write(b"end")
    os.setxattr("/tmp/sparse", "user.large", b"x" * 65536)
    descend("/work", os.mkdir)
    os.rename("/work/moved", "moved")
    os.link("/work/linked", "linked")
descend("/work", os.stat)
with open("/tmp/sparse", "rb") as file:
    file.seek(os.lseek(file.fileno(), 0, os.SEEK_DATA))
    print(file.tell(), file.read().decode(), len(os.getxattr("/tmp/sparse", "user.large")))
with open("moved/file") as file:
    is_socket = stat.S_ISSOCK(os.stat("/tmp/socket").st_mode)
    print(file.read().strip(), os.path.samefile("linked", "/work/linked"), is_socket)
