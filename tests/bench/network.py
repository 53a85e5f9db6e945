"""The network's groups. They run in the namespaces that the end-to-end tests use; see testbed.sh there."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bundle import DESCRIPTORS, Bundle, debian_root, output_of
from model import COMPARED, CSBX, REPOSITORY, RUNC, RUNSC, Failure, Figure, Runtime, Settings, Trial

FIXTURES = REPOSITORY / "tests/e2e/network"
LOOPBACK, PEER = "127.0.0.1", "192.0.2.1"

IPERF3_SERVER = "iperf3 --server --daemon; until grep -q :1451 /proc/net/tcp*; do sleep 0.02; done"
ECHO_SERVER = "python3 /mnt/echo.py serve </dev/null >/dev/null 2>&1"

FEW, MANY = 10, 10_000
# "No more", with room for noise. A cost for each connection would make it many times more.
MOST_GROWTH = 1.25


@contextmanager
def testbed(settings: Settings, server: str) -> Iterator[Bundle]:
    """`server` is a script that leaves one running in the peer. Leaving the context ends it."""
    with tempfile.TemporaryDirectory(prefix="bench-") as shared, subprocess.Popen(
            [FIXTURES / "testbed.sh", settings.rootfs, shared],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout
        pids = holder.stdout.readline().split()
        if not pids:
            raise Failure("cannot make the network namespaces")
        container, peer = pids
        output_of(["nsenter", "--target", peer, "--net", "--pid", "--mount", "--root", "--wd",
                   "env", "-i", "PATH=/usr/bin", "sh", "-ec", f"ulimit -n {DESCRIPTORS}; {server}"], 20)
        yield Bundle(settings.rootfs, {"/mnt": FIXTURES}, f"/proc/{container}/ns/net")


@contextmanager
def iperf3(settings: Settings) -> Iterator[Sequence[Trial]]:
    def trial(name: str, link: str, client: str, least_ratio: float) -> Trial:
        def run(runtime: Runtime) -> list[float]:
            script = f"{client} --json --time {settings.seconds}"
            result = json.loads(bundle.run(runtime, script, settings.seconds + 15, link))
            if "error" in result:
                raise Failure(result["error"])
            return [result["end"]["sum_received"]["bits_per_second"] / 1e9]

        return Trial([Figure(f"iperf3, {name}", "Gbit/s", least_ratio=least_ratio)], run,
                     (RUNC, CSBX, RUNSC) if link == "none" else (RUNC, CSBX))

    with testbed(settings, IPERF3_SERVER) as bundle:
        yield [
            trial("loopback", "none", f"{IPERF3_SERVER}; iperf3 --client {LOOPBACK}", 0.9),
            *(trial(f"{link}, guest {verb}", link, f"iperf3 --client {PEER} {flag}", 0.35)
              for link in ("packet", "relay")
              for verb, flag in (("sends", ""), ("receives", "--reverse"))),
        ]


@contextmanager
def nginx(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        script = ("nginx -e stderr -c /opt/nginx.conf; "
                  f"wrk --threads 1 --connections 32 --duration {settings.seconds} http://{LOOPBACK}:80/")
        output = bundle.run(runtime, script, settings.seconds + 15)
        rate = re.search(r"Requests/sec: *([\d.]+)", output)
        if not rate or not float(rate[1]) or "Non-2xx" in output or "Socket errors" in output:
            raise Failure(f"requests failed: {output}")
        return [float(rate[1]) / 1000]

    bundle = Bundle(debian_root(REPOSITORY / "tests/bench/web-packages"))
    yield [Trial([Figure("nginx under wrk, loopback", "k/s")], run, COMPARED)]


@contextmanager
def epoll(settings: Settings) -> Iterator[Sequence[Trial]]:
    def trial(name: str, link: str, server: str, host: str) -> Trial:
        def run(runtime: Runtime) -> list[float]:
            script = f"{server}\npython3 /opt/epoll_cost.py {host} {FEW} {MANY}"
            few, many = map(float, bundle.run(runtime, script, 60, link).split())
            return [few, many, many / few]

        return Trial([Figure(f"epoll_wait, {name}, {FEW} idle", "µs"),
                      Figure(f"epoll_wait, {name}, {MANY:,} idle", "µs"),
                      Figure(f"epoll_wait, {name}, {MANY:,} over {FEW}", "×", most=MOST_GROWTH)], run)

    with testbed(settings, ECHO_SERVER) as bundle:
        yield [trial("loopback", "none", ECHO_SERVER, LOOPBACK), trial("packet", "packet", "", PEER)]
