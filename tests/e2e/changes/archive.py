"""archive.py FILE ENTRY...: writes a tar archive. An entry is TYPE:PATH[:TARGET], with tarfile's letter."""
import io
import sys
import tarfile

with tarfile.open(sys.argv[1], "w") as archive:
    for entry in sys.argv[2:]:
        kind, path, *target = entry.split(":")
        member = tarfile.TarInfo(path)
        member.type, member.mode, member.linkname = kind.encode(), 0o6755, "".join(target)
        member.size = 8 if member.isreg() else 0
        archive.addfile(member, io.BytesIO(b"archive\n"))
