"""
archive.py FILE ENTRY...: writes a tar archive. An entry is TYPE:PATH[:TARGET], with tarfile's letter.
A regular file's TARGET is its sparse map. $COMMENT is the archive's comment.
"""
import io
import os
import sys
import tarfile

comment = {"comment": os.environ["COMMENT"]} if "COMMENT" in os.environ else {}
with tarfile.open(sys.argv[1], "w", pax_headers=comment) as archive:
    for entry in sys.argv[2:]:
        kind, path, *target = entry.split(":")
        member = tarfile.TarInfo(path)
        member.type, member.mode, member.linkname = kind.encode(), 0o6755, "".join(target)
        member.size = 8 if member.isreg() and not path.endswith("/") else 0
        if member.isreg() and target:
            member.pax_headers = {"GNU.sparse.size": "16", "GNU.sparse.map": target[0]}
        archive.addfile(member, io.BytesIO(b"archive\n"))
