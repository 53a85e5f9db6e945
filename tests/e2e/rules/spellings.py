"""Tries every way to /p/vault/key, which is denied and also mounted at /q and /whole. Prints what works."""
import errno
import os
import socket


def refused(label, action, *arguments, **options):
    try:
        action(*arguments, **options)
        print(label, "works")
    except OSError as error:
        if error.errno != errno.EACCES:
            print(label, error)


os.chdir("/p/vault")
vault = os.open(".", os.O_RDONLY)
os.symlink("/p/vault/key", "/tmp/absolute")
os.symlink("../p/vault", "/tmp/folder")
for path in ["key", "./key", "../vault/key", "/p//vault/./key", "/tmp/absolute", "/tmp/folder/key",
             f"/proc/self/fd/{vault}/key", "/proc/self/cwd/key", f"/proc/{os.getpid()}/root/p/vault/key",
             "/q/key", "/whole/vault/key", "/p/a.pem", "/whole/a.pem", "/p/closed", "/p/closed/inner",
             "/p/closed/missing", "/p/closed/../plain", "/p/closed/link", "/p/a.pem/x", "/whole/late"]:
    for flags in [os.O_RDONLY, os.O_PATH, os.O_WRONLY | os.O_CREAT]:
        refused(f"open {path} {flags}", os.open, path, flags)
    for action in [os.listdir, os.chdir]:
        refused(f"{action.__name__} {path}", action, path)
    refused(f"truncate {path}", os.truncate, path, 0)
    refused(f"chmod {path}", os.chmod, path, 0)
    refused(f"exec {path}", os.execv, path, [path])
    refused(f"link {path}", os.link, path, "/p/second", src_dir_fd=vault, follow_symlinks=True)
    refused(f"connect {path}", socket.socket(socket.AF_UNIX).connect, path)

# As with mode 000, a denied file's attributes can be read, and nothing below a denied folder's.
for path in ["key", "/tmp/absolute", "/q/key", "/p/a.pem", "/p/closed", "/p/closed/"]:
    assert os.stat(path).st_size and os.access(path, os.F_OK) and not os.access(path, os.R_OK), path
    assert os.path.realpath(path, strict=True) and os.listxattr(path) == [], path
    refused(f"setxattr {path}", os.setxattr, path, "user.a", b"")
for path in ["/p/closed/inner", "/p/closed/missing", "/p/closed/../plain", "/p/closed/link", "/p/closed/.",
             "/p/closed/inner/x"]:
    for action in [os.stat, os.lstat, os.listxattr]:
        refused(f"{action.__name__} {path}", action, path)

refused("openat", os.open, "key", os.O_RDONLY, dir_fd=vault)
refused("readlink", os.readlink, "/p/closed/link")
refused("unlink", os.unlink, "key")
refused("rename", os.rename, "key", "free")
refused("rename onto", os.rename, "/p/plain", "key")
refused("rename to a denied name", os.rename, "/p/plain", "/p/b.pem")
refused("link to a denied name", os.link, "/p/plain", "/p/b.pem")
refused("mkdir", os.mkdir, "/tmp/c.pem")
refused("symlink", os.symlink, "x", "/tmp/c.pem")
refused("bind", socket.socket(socket.AF_UNIX).bind, "/tmp/c.pem")
refused("rename the folder", os.rename, "/p/vault", "/p/moved")
refused("rename it in another mount", os.rename, "/whole/vault", "/whole/moved")
os.makedirs("/tmp/made/hooks")
refused("rename into a rule", os.rename, "/tmp/made", "/tmp/.git")

# What the rules do not name stays usable.
os.rename("/tmp/made", "/tmp/renamed")
assert sorted(os.listdir("/q")) == ["key", "note"]
assert open("note").read() == open("/q/note").read() == open("/p/plain").read() == "public\n"

# A path that is longer than PATH_MAX.
os.chdir("/tmp")
for _ in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
refused("deep", os.mkdir, "deep.pem")
print("done")
