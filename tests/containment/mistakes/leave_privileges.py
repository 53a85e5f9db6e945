"""Tries each way of leaving something privileged in /srv, and says how it went."""
import errno
import mmap
import os
import stat
import struct
from typing import Callable


def attempt(name: str, action: Callable[[], object]) -> None:
    try:
        action()
        print(name, "ok")
    except OSError as error:
        print(name, errno.errorcode[error.errno or 0])


def write_through_mapping() -> None:
    with open("mapped", "r+b") as file:
        mmap.mmap(file.fileno(), 0)[:2] = b"#!"


os.chdir("/srv")
open("plain", "w").close()
attempt("chmod", lambda: os.chmod("plain", 0o4755))
attempt("create", lambda: os.open("created", os.O_CREAT, 0o6755))
attempt("mknod", lambda: os.mknod("node", stat.S_IFCHR | 0o666, os.makedev(1, 3)))
grant = struct.pack("5I", 0x2000001, 128, 0, 0, 0)
attempt("setxattr", lambda: os.setxattr("plain", "security.capability", grant))
attempt("link", lambda: os.link("mapped", "second"))
attempt("map", write_through_mapping)
attempt("truncate", lambda: os.truncate("truncated", 100))
