"""locks.py host|guest FOLDER: each side holds locks of its own and tries the other's, then waits for them."""
import fcntl
import os
import sys
import time

own, other = ("host", "guest") if sys.argv[1] == "host" else ("guest", "host")
os.chdir(sys.argv[2])


def meet(step):
    open(f"{own}-{step}", "w").close()
    deadline = time.monotonic() + 60
    while not os.path.exists(f"{other}-{step}") and time.monotonic() < deadline:
        time.sleep(0.01)


def attempt(lock, *span):
    with open(other, "a") as file:
        try:
            lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *span)
            return "got"
        except BlockingIOError:
            return "busy"


held = open(own, "a")
fcntl.flock(held, fcntl.LOCK_EX)
fcntl.lockf(held, fcntl.LOCK_EX, 10, 0)
meet("holding")
print(attempt(fcntl.flock), attempt(fcntl.lockf, 10, 5), attempt(fcntl.lockf, 10, 10))
meet("tried")
if own == "host":
    time.sleep(0.2)
else:
    fcntl.lockf(open(other, "a"), fcntl.LOCK_EX)
