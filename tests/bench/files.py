"""The file systems' group."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bundle import Bundle
from model import Figure, Runtime, Settings, Trial

FEW, MANY = 30_000, 300_000
# "About ten times". A cost that grew with the folder for each entry would make it a hundred.
MOST_GROWTH = 15


@contextmanager
def listing(settings: Settings) -> Iterator[Sequence[Trial]]:
    def trial(name: str, folder: str, fill: bool) -> Trial:
        def run(runtime: Runtime) -> list[float]:
            script = f"python3 /opt/listing_cost.py {folder} {int(fill)} {FEW} {MANY}"
            few, many = map(float, bundle.run(runtime, script, 120).split())
            return [few, many, many / few]

        return Trial([Figure(f"listing, {name}, {FEW:,}", "ms"),
                      Figure(f"listing, {name}, {MANY:,}", "ms"),
                      Figure(f"listing, {name}, {MANY:,} over {FEW:,}", "×", most=MOST_GROWTH)], run)

    # In memory, since some disks take time to add a name in proportion to the size of the folder.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/dev/shm") as shared:
        for count in (FEW, MANY):
            Path(shared, str(count)).mkdir()
            for number in range(count):
                Path(shared, str(count), f"{number:06}").touch()
        bundle = Bundle(settings.rootfs, {"/mnt": Path(shared)})
        yield [trial("tmpfs", "/tmp", True), trial("hostfs", "/mnt", False)]
