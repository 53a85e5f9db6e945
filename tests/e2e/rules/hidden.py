"""In /p, `*.key` and `vault` are hidden, and exist unless their name is "missing". Prints what shows them."""
import ctypes
import errno
import os
import sys


def expect(code, action, *arguments):
    try:
        action(*arguments)
        print(action.__name__, arguments, "works")
    except OSError as error:
        if error.errno != code:
            print(action.__name__, arguments, error)


os.chdir("/p")
os.symlink("a.key", "pointer")
for path in ["a.key", "missing.key", "link.key", "pointer", "vault", "vault/", "vault/.", "vault/../plain",
             "vault/inner", "vault/inner/x", "vault/missing", "a.key/", "a.key/x", "/proc/self/cwd/a.key"]:
    for action in [os.stat, os.listdir, os.chdir, os.listxattr, open]:
        expect(errno.ENOENT, action, path)
    expect(errno.ENOENT, os.chmod, path, 0)
    if path != "pointer":
        for action in [os.lstat, os.readlink, os.unlink, os.rmdir]:
            expect(errno.ENOENT, action, path)
        expect(errno.ENOENT, os.rename, path, "free")
        expect(errno.ENOENT, os.link, path, "free")

for code, paths in [(errno.EACCES, ["a.key", "missing.key", "link.key", "vault"]),
                    (errno.ENOENT, ["vault/inner", "vault/missing", "vault/.", "a.key/x", "missing.key/x"])]:
    for path in paths:
        expect(code, open, path, "w")
        expect(code, os.mkdir, path)
        for action in [os.symlink, os.link, os.rename]:
            expect(code, action, "plain", path)

assert sorted(os.listdir()) == ["many", "plain", "pointer"], os.listdir()
assert os.listdir("many") == ["shown"]
expect(errno.ENOTEMPTY, os.rmdir, "many")

libc = ctypes.CDLL(None)
events = libc.inotify_init()
assert libc.inotify_add_watch(events, b"vault", 0x100) == -1
assert libc.inotify_add_watch(events, b".", 0x100) > 0
print("watching", flush=True)
sys.stdin.readline()
os.mkdir("last")
seen = b""
while b"last" not in seen:
    seen += os.read(events, 4096)
assert b".key" not in seen, seen
print("done")
