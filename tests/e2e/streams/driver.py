"""driver.py CASE CSBX...: plays a program, or a person at a terminal, that runs `csbx do`."""
import contextlib
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import time

TIMEOUT = 30
DO = [*sys.argv[2:], "do"]


def eventually(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"never true: {what}"
        time.sleep(0.02)


def expect(got, wanted):
    assert got == wanted, f"expected {wanted!r}, got {got!r}"


def read_report(name="report.json"):
    with open(name) as file:
        return json.load(file)


def state_of(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def children_of(pid):
    return subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()


@contextlib.contextmanager
def job(*arguments, report="report.json", **streams):
    streams.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen([*DO, "--report", report, *arguments], **streams)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    return writer


def unread_output():
    sockets = socket.socketpair()
    floods = ["--", "sh", "-c", "yes >&2"]
    spins = ["--", "sh", "-c", "while :; do :; done"]
    interactive = dict.fromkeys(["stdin", "stdout", "stderr"], pty.openpty()[1])
    cases = [
        (["--timeout", "0.3", *floods], {"stderr": full_pipe()}, 124, "timeout"),
        (["--timeout", "0.3", *floods], {"stderr": sockets[0]}, 124, "timeout"),
        (["--timeout", "0.3", *floods], {"stderr": pty.openpty()[1]}, 124, "timeout"),
        (["--timeout", "0.3", *floods], interactive, 124, "timeout"),
        (["--cpu-time", "0.1", *spins], {"stderr": full_pipe()}, 137, "cpu-time"),
        (["--", "missing"], {"stderr": full_pipe()}, 127, "error"),
    ]
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(job(*options, report=f"{number}.json", **streams))
                     for number, (options, streams, _, _) in enumerate(cases)]
        ends = [(process.wait(TIMEOUT), read_report(f"{number}.json")["reason"])
                for number, process in enumerate(processes)]
    expect(ends, [case[2:] for case in cases])


def unread_at_exit():
    """The job has long succeeded, and the timeout still holds for its output."""
    with job("--timeout", "2", "--truncate-output", "1M", "--", "echo", "lost", stdout=full_pipe(),
             stderr=subprocess.PIPE) as process:
        expect(process.wait(TIMEOUT), 124)
        assert b"standard output was not read in time" in process.stderr.read()


def killed_while_blocked():
    for number in signal.SIGKILL, signal.SIGTERM:
        with job("--deny-syscall", "mkdir", "--", "mkdir", "/x", stderr=full_pipe()) as process:
            eventually(lambda: children_of(process.pid), "there is a broker")
            broker = children_of(process.pid)[0]
            # mkdir now waits for room for its complaint, and csbx will then have one of its own.
            time.sleep(0.5)
            process.send_signal(number)
            process.wait(TIMEOUT)
            eventually(lambda: state_of(broker) == "Z", "the broker has ended")


def slow_reader():
    """Without a ceiling, a reader has as long as it likes, and csbx's line comes last."""
    script = "seq 20000; mkdir /x 2>&-"
    with job("--truncate-output", "1M", "--deny-syscall", "mkdir", "--", "sh", "-c", script,
             stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        time.sleep(3.5)
        *numbers, last = process.stdout.read().decode().splitlines()
        expect(numbers, [str(number) for number in range(1, 20001)])
        assert last.startswith("csbx: the job failed"), last
        expect(process.wait(TIMEOUT), 1)


class Terminal:
    def __init__(self, *command):
        self.pid, self.master = pty.fork()
        if not self.pid:
            os.execvpe(command[0], command, {"PATH": "/usr/bin:/bin", "PS1": "prompt>", "DO": " ".join(DO)})

    def see(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.master], [], [], TIMEOUT)[0], f"expected {text!r}, got {seen!r}"
            seen += os.read(self.master, 1)
        return seen

    def type(self, text):
        os.write(self.master, text.encode())

    def close(self):
        os.close(self.master)
        os.waitpid(self.pid, 0)


def shell():
    return contextlib.closing(Terminal("bash", "--norc", "--noediting", "+o", "history"))


def suspend():
    os.mkdir("out")
    with shell() as terminal:
        terminal.type("$DO --rw out -- sh -c 'trap \"\" TSTP; "
                      "(while echo >>out/ticks; do sleep 0.01; done) & "
                      "echo re$((4))dy; read -r word; echo got-$word; exit 7' 2>/dev/null\n")
        terminal.see("re4dy")
        eventually(lambda: os.path.exists("out/ticks"), "the job ticks")
        terminal.type("\x1a")
        terminal.see("Stopped")
        ticks = os.path.getsize("out/ticks")
        time.sleep(0.3)
        expect(os.path.getsize("out/ticks"), ticks)
        terminal.type("bg\n")
        eventually(lambda: os.path.getsize("out/ticks") > ticks, "the job goes on in the background")
        terminal.type("fg; echo status-$?\n")
        eventually(lambda: os.tcgetpgrp(terminal.master) != terminal.pid, "the job is in the foreground")
        terminal.type("word\n")
        terminal.see("got-word")
        terminal.see("status-7")


def typed_ahead():
    with shell() as terminal:
        terminal.type("$DO -- sh -c 'echo re$((4))dy; read -r word; echo got-$word; sleep 0.5' 2>/dev/null\n")
        terminal.see("re4dy")
        terminal.type("word\necho for-$((1))-shell\n")
        terminal.see("got-word")
        terminal.see("for-1-shell")
        terminal.type("$DO -- python3 -c 'import os, select; os.set_blocking(0, False); e = select.epoll(); "
                      "e.register(0, select.EPOLLIN | select.EPOLLET); print(6 * 7, flush=True); "
                      "[print(e.poll() and os.read(0, 99), flush=True) for _ in range(3)]' 2>/dev/null\n")
        terminal.see("42\r\n")
        for typed, shown in ("a\n", r"b'a\n'"), ("b\n", r"b'b\n'"), ("\x04", "b''"):
            terminal.type(typed)
            terminal.see(shown)


def clipboard():
    script = r"""printf 'start\033[1m'; printf '\033]52;c;c2V0\a\033]5'; sleep 0.1; printf '2;c;?\033\\'
        printf '\033Ptmux;\033\033]52;c;c2V0\a\033\\\033]0;title\aend'"""
    for redirection in "", "</dev/null":
        command = f'$DO -- sh -c "$0" {redirection}; read -r _'
        with contextlib.closing(Terminal("sh", "-c", command, script)) as terminal:
            expect(terminal.see("end").replace(b"\033\\", b""), b"start\033[1m\033]0;title\aend")
    piped = subprocess.run([*DO, "--", "sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    expect(piped.stdout.count(b"\033]52;"), 3)


def report_descriptor():
    """The report is longer than a pipe usually holds, and is read only after the exit."""
    reader, writer = os.pipe()
    script = r"""name=$(printf '\1%.0s' $(seq 200))
        for i in $(seq 100); do true 2>&- >"/tmp/$i$name.key"; done; ls /proc/$$/fd"""
    with job("--report-fd", str(writer), "--deny-path", "*.key", "--", "sh", "-c", script, pass_fds=[writer],
             stdout=subprocess.PIPE) as process:
        os.close(writer)
        expect(process.wait(TIMEOUT), 0)
        expect(process.stdout.read().split(), [b"0", b"1", b"2"])
    with open(reader) as file:
        text = file.read()
    assert len(text) > 65536, len(text)
    expect(json.loads(text), read_report())


globals()[sys.argv[1]]()
