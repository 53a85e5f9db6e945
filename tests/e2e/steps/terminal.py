"""terminal.py COMMAND...: plays a person who uses COMMAND, which is `csbx exec NAME --`, on a terminal."""
import fcntl
import os
import pty
import struct
import sys
import termios

EXEC = sys.argv[1:]


class Session:
    def __init__(self, *command):
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            os.execvpe(command[0], command, {**os.environ, "TERM": "vt100"})

    def expect(self, text):
        seen = b""
        while text.encode() not in seen:
            try:
                seen += os.read(self.terminal, 1)
            except OSError:
                sys.exit(f"expected {text!r}, got {seen!r}")
        return seen

    def type(self, text):
        os.write(self.terminal, text.encode())

    def expect_status(self, status):
        got = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        assert got == status, got


shell = Session(*EXEC, "env", "PS1=prompt>", "bash", "--norc")
shell.expect("prompt>")
fcntl.ioctl(shell.terminal, termios.TIOCSWINSZ, struct.pack("4H", 33, 77, 0, 0))
shell.type("until [ \"$(stty size)\" = '33 77' ]; do sleep 0.05; done; echo $TERM $(tty)\n")
shell.expect("vt100 /dev/pts/")
shell.type("sh -c 'echo sleep$((1))ng; exec sleep 20'\n")
shell.expect("sleep1ng")
shell.type("\x03")
shell.expect("prompt>")
shell.type("exit $?\n")
shell.expect_status(130)

# Neither the end of the session nor a write to the terminal after it ends the background process.
starter = Session(*EXEC, "sh", "-c", """(until [ -e /tmp/go ]; do sleep 0.05; done
    seq 100000 && echo survived >/tmp/done) & echo started""")
starter.expect("started")
starter.expect_status(0)
waiter = Session(*EXEC, "timeout", "20", "sh", "-c",
                 "touch /tmp/go; until cat /tmp/done; do sleep 0.05; done")
waiter.expect("survived")
waiter.expect_status(0)

for redirection in "", "</dev/null":
    copier = Session("sh", "-c", f'exec "$@" {redirection}', "-", *EXEC,
                     "printf", r"a\033]52;c;c2VjcmV0\007b-end")
    assert b"52;" not in copier.expect("-end")
    copier.expect_status(0)

piped = Session("sh", "-c", 'exec "$@" 2>/dev/null', "-", *EXEC, "bash", "-c",
                "setsid sleep 600 & sh -c 'echo ready; exec sleep 20'; echo survived")
piped.expect("ready")
piped.type("\x03")
piped.expect_status(130)
