"""user.py STEP... -- COMMAND...: runs a command on a terminal of 24 by 80, and acts as the user at it.

A step is "see TEXT", "type TEXT" (with backslash escapes), "resize ROWS COLUMNS", "kill SIGNAL", "raw" (which
checks the mode) or "hang-up". At the end it prints the command's status and what became of the terminal.
"""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time

PATIENCE = 20


def resize(size="24 80"):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", *map(int, size.split()), 0, 0))


def see(text):
    global screen
    deadline = time.monotonic() + PATIENCE
    while text.encode() not in screen:
        assert time.monotonic() < deadline, f"never saw {text!r} in {screen!r}"
        if select.select([master], [], [], 0.1)[0]:
            screen += os.read(master, 65536)
    screen = screen.partition(text.encode())[2]


def check_raw(_):
    assert not termios.tcgetattr(slave)[3] & (termios.ICANON | termios.ECHO | termios.ISIG), "not raw"


def is_restored():
    deadline = time.monotonic() + PATIENCE
    while termios.tcgetattr(slave) != original and time.monotonic() < deadline:
        time.sleep(0.02)
    return termios.tcgetattr(slave) == original


def take_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


ACTIONS = {
    "see": see,
    "type": lambda text: os.write(master, text.encode().decode("unicode_escape").encode()),
    "resize": resize,
    "kill": lambda name: command.send_signal(signal.Signals[name]),
    "raw": check_raw,
    "hang-up": lambda _: os.close(master),
}

split = sys.argv.index("--")
steps = sys.argv[1:split]
screen = b""
master, slave = os.openpty()
original = termios.tcgetattr(slave)
resize()
command = subprocess.Popen(sys.argv[split + 1:], stdin=slave, stdout=slave, stderr=slave,
                           preexec_fn=take_terminal)
try:
    for step in steps:
        action, _, argument = step.partition(" ")
        ACTIONS[action](argument)
    print("status", command.wait(PATIENCE))
    if "hang-up" not in steps:
        print("restored" if is_restored() else "not restored")
finally:
    command.kill()
