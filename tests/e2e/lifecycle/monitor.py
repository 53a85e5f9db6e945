"""Does what an engine's monitor does: monitor.py PID-FILE [--terminal SOCKET] COMMAND...

It runs the command, adopts the process in the pid file, and exits with that one's status. With a terminal,
the command must leave no holder of its output behind; the master is copied to standard output, and resized
to 33 by 77 when it says "resize".
"""
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
import termios

PR_SET_CHILD_SUBREAPER = 36


def copy_terminal(listener):
    name, (master,), _, _ = socket.recv_fds(listener.accept()[0], 4096, 1)
    assert name
    seen = b""
    while True:
        try:
            seen += os.read(master, 4096)
        except OSError:
            break
        if seen.endswith(b"resize\r\n"):
            fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 33, 77, 0, 0))
    print(seen.decode().replace("\r\n", "\n"), end="")


def main(pid_file, *command):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if command[0] == "--terminal":
        listener = socket.socket(socket.AF_UNIX)
        os.chdir(os.path.dirname(command[1]))
        listener.bind(os.path.basename(command[1]))
        listener.listen()
        result = subprocess.run(command[2:], capture_output=True)
        assert result.returncode == 0, result
        copy_terminal(listener)
    else:
        subprocess.run(command, check=True)
    with open(pid_file) as file:
        digits = file.read()
    assert digits.isdigit(), repr(digits)
    assert os.getsid(int(digits)) == int(digits)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(int(digits), 0)[1]))


main(*sys.argv[1:])
