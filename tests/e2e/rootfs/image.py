"""
image.py tar FILE ENTRY...
    Writes a tar. An entry is TYPE:PATH[,KEY=VALUE...], with tarfile's letter. The keys are to (a link's
    target), mode, owner, time, and @NAME for an extended attribute in hexadecimal.
    Each file holds FILE's name.
image.py add LAYOUT NAME ARCHITECTURE SETTINGS LAYER...
    Adds an image to an OCI layout, behind an index of its own as Docker writes it. SETTINGS is JSON.
"""
import base64
import gzip
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

MEDIA = "application/vnd.oci.image."


def write_tar(file, *entries):
    contents = f"{Path(file).name}\n".encode()
    with tarfile.open(file, "w", format=tarfile.PAX_FORMAT) as archive:
        for entry in entries:
            path, *pairs = entry[2:].split(",")
            options = dict(pair.split("=") for pair in pairs)
            member = tarfile.TarInfo(path)
            member.type, member.linkname = entry[0].encode(), options.get("to", "")
            member.mode = int(options.get("mode", "755"), 8)
            member.uid = member.gid = int(options.get("owner", "0"))
            member.mtime = float(options["time"]) if "time" in options else 0
            member.size = len(contents) if member.isreg() else 0
            for key, value in options.items():
                if key[0] == "@":  # in both spellings, as bsdtar writes them
                    data = bytes.fromhex(value)
                    member.pax_headers[f"LIBARCHIVE.xattr.{key[1:]}"] = base64.b64encode(data).decode()
                    member.pax_headers[f"SCHILY.xattr.{key[1:]}"] = data.decode()
            archive.addfile(member, io.BytesIO(contents))


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def add_image(layout, name, architecture, settings, *layers):
    def store(kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        Path(layout, "blobs", digest(data).replace(":", "/")).write_bytes(data)
        return dict(mediaType=MEDIA + kind, digest=digest(data), size=len(data))

    Path(layout, "blobs/sha256").mkdir(parents=True, exist_ok=True)
    Path(layout, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    tars = [Path(layer).read_bytes() for layer in layers]
    config = dict(os="linux", architecture=architecture, config=json.loads(settings),
                  rootfs=dict(type="layers", diff_ids=[digest(tar) for tar in tars]))
    manifest = store("manifest.v1+json", dict(
        schemaVersion=2, config=store("config.v1+json", config),
        layers=[store("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars]))
    attestation = dict(store("manifest.v1+json", dict(config=store("config.v1+json", {}))),
                       platform=dict(os="unknown", architecture="unknown"))
    not_saved = dict(digest=digest(b"absent"), platform=dict(os="linux", architecture="s390x"))
    own = store("index.v1+json", dict(schemaVersion=2, manifests=[not_saved, manifest, attestation]))
    own["annotations"] = {"io.containerd.image.name": name,
                          "org.opencontainers.image.ref.name": name.split(":")[-1]}
    index = Path(layout, "index.json")
    others = json.loads(index.read_text())["manifests"] if index.exists() else []
    index.write_text(json.dumps(dict(schemaVersion=2, manifests=[*others, own])))


{"tar": write_tar, "add": add_image}[sys.argv[1]](*sys.argv[2:])
