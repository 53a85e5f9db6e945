"""Runs a shell's command line on a terminal, resizes that, and checks what the shell sees."""
import fcntl
import os
import pty
import struct
import sys
import termios


def resize(rows, columns):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def expect(text):
    seen = b""
    while text.encode() not in seen:
        chunk = os.read(master, 4096)
        sys.stderr.buffer.write(chunk)
        sys.stderr.flush()
        seen += chunk


def send(line):
    os.write(master, line.encode() + b"\n")


pid, master = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    os.execvp(sys.argv[1], sys.argv[1:])

expect("# ")
# Engines set the first size while the shell is starting.
send("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; echo first size on $(tty)")
expect("first size on /dev/pts/")
send("sh -c 'trap \"stty size; exit\" WINCH; echo $((6 * 7)) waits; while sleep 0.1; do :; done'; exit 7")
expect("42 waits")
resize(50, 132)
expect("50 132")
print("status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
