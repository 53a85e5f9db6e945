"""Reads through the folders that rename.py moves, until many walks have succeeded and many have failed."""
import collections

seen: collections.Counter[str] = collections.Counter()
print("ready", flush=True)
while min(seen["guest"], seen["missing"]) < 1000:
    for path in "/srv/a/file", "/srv/a/b/../file", "/srv/a/b/../../file":
        try:
            with open(path) as file:
                seen[file.read().strip()] += 1
        except OSError:
            seen["missing"] += 1
open("/srv/done", "w").close()
print(*sorted(seen))
