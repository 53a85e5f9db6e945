import hashlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def round_trip(number):
    path = Path(f"file-{number}")
    path.write_bytes(bytes([number]) * 100_000)
    echoed = subprocess.run(["cat"], input=path.read_bytes(), stdout=subprocess.PIPE, check=True).stdout
    return hashlib.sha256(echoed).hexdigest()[:8]


with ThreadPoolExecutor(4) as pool:
    print(*pool.map(round_trip, range(12)))

print(subprocess.run([sys.executable, "-c", "raise SystemExit(3)"]).returncode)
with subprocess.Popen(["sleep", "30"]) as sleeper:
    sleeper.send_signal(signal.SIGTERM)
print(sleeper.returncode)

sys.stdout.flush()
if not os.fork():
    os.execvp("echo", ["echo", "from a forked child"])
print(os.wait()[1])
