import ctypes
import errno
import os

libc = ctypes.CDLL(None, use_errno=True)
unmapped = ctypes.c_void_p(8)


def error_of(result):
    return errno.errorcode[ctypes.get_errno()] if result == -1 else "succeeded"


zero = os.open("/dev/zero", os.O_RDONLY)
file = os.open("file", os.O_WRONLY | os.O_CREAT)
print("open", error_of(libc.open(unmapped, 0)))
print("stat", error_of(libc.stat(b"/", unmapped)))
print("read", error_of(libc.read(zero, unmapped, 1)))
print("write", error_of(libc.write(file, unmapped, 1)))
print("execve", error_of(libc.execve(b"/bin/true", unmapped, None)))
print("long path", error_of(libc.open(b"/" * 5000, 0)))
print("many vectors", error_of(libc.readv(zero, ctypes.create_string_buffer(16 * 1025), 1025)))
