"""terminal.py CSBX: plays a person who uses `csbx do` on a terminal."""
import os
import pty
import sys

CSBX = sys.argv[1]


class Session:
    def __init__(self, *command):
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            os.execvpe(command[0], command, {"PATH": "/usr/bin:/bin", "TERM": "vt100"})

    def expect(self, text):
        seen = b""
        while text.encode() not in seen:
            try:
                seen += os.read(self.terminal, 1)
            except OSError:
                sys.exit(f"expected {text!r}, got {seen!r}")

    def type(self, text):
        os.write(self.terminal, text.encode())

    def expect_status(self, status):
        assert os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]) == status


shell = Session(CSBX, "do", "--env", "PS1=prompt>", "--", "bash", "--norc")
shell.expect("prompt>")
shell.type("echo $TERM $(tty); sh -c 'echo sleep$((1))ng; exec sleep 20'\n")
shell.expect("vt100 /dev/pts/0")
shell.expect("sleep1ng")
shell.type("\x03")
shell.expect("prompt>")
shell.type("exit $?\n")
shell.expect_status(130)

# bash lets Ctrl-C end it only once that has ended its child too.
piped = Session("sh", "-c", 'exec "$@" 2>/dev/null', "-", CSBX, "do", "--", "bash", "-c",
                "sh -c 'echo ready; exec sleep 20'; echo survived")
piped.expect("ready")
piped.type("\x03")
piped.expect_status(130)
