"""load.py NAME: a bounded load of that name."""
import mmap
import os
import signal
import sys
import threading
import time

MIB = 1 << 20


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def in_child(action):
    pid = os.fork()
    if not pid:
        action()
        os._exit(0)
    return pid


def unwaited():
    """Six seconds of work, by children that nobody waits for and that are gone too soon to be seen."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for _ in range(600):
        done, working = os.pipe()
        in_child(lambda: spin(0.01))
        os.close(working)
        os.read(done, 1)
        os.close(done)


def busy_pair():
    for child in [in_child(lambda: spin(0.15)) for _ in range(2)]:
        os.waitpid(child, 0)


def shared():
    """40 MiB that eight processes hold in common, half of it a file's."""
    private = b"x" * (20 * MIB)
    file = os.memfd_create("shared")
    os.write(file, private)
    mapped = mmap.mmap(file, len(private))
    for child in [in_child(lambda: (mapped.find(b"y"), time.sleep(0.3))) for _ in range(8)]:
        os.waitpid(child, 0)


def hold(size):
    block = b"x" * size
    time.sleep(10)
    return block


def spread():
    for child in [in_child(lambda: hold(30 * MIB)) for _ in range(6)]:
        os.waitpid(child, 0)


def rewritten():
    """Pages that a fork has shared become the children's own."""
    block = bytearray(b"x") * (40 * MIB)

    def rewrite():
        time.sleep(0.2)
        block[::4096] = bytes(len(block) // 4096)
        time.sleep(10)

    for child in [in_child(rewrite) for _ in range(4)]:
        os.waitpid(child, 0)


def file_and_heap():
    file = os.memfd_create("half")
    for _ in range(60):
        os.write(file, b"x" * MIB)
    hold(60 * MIB)


def greedy():
    hold(2048 * MIB)


def pipes():
    kept = []
    try:
        while len(kept) < 4000:
            kept.append(os.pipe2(os.O_NONBLOCK))
            os.write(kept[-1][1], bytes(65536))
    except OSError as error:
        print(error.strerror)


def tasks():
    """Several threads make tasks at once, until none can. Prints how many there are then, with pid 1."""
    go, stop, made = threading.Event(), threading.Event(), []

    def make():
        go.wait()
        try:
            for _ in range(100):
                threading.Thread(target=stop.wait).start()
        except RuntimeError:
            made.append(True)
        stop.wait()

    for _ in range(4):
        threading.Thread(target=make).start()
    go.set()
    while len(made) < 4:
        time.sleep(0.01)
    try:
        in_child(lambda: None)
    except BlockingIOError:
        print(len(os.listdir("/proc/self/task")) + 1)
    stop.set()


globals()[sys.argv[1]]()
