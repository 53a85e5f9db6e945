"""The group for csbx-proxy: HTTPS to a host with a secret, beside the same under a plain --allow-net."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from model import CSBX, Failure, Figure, Runtime, Settings, Trial

HOST = "localhost:8443"
REQUESTS = 2000
DOWNLOAD_BYTES = 500_000_000
MAX_REQUEST_RATIO, MAX_DOWNLOAD_RATIO = 3, 2

NGINX = """
user root; master_process off; pid /mnt/nginx.pid; events {}
http {
    root /mnt; access_log off; keepalive_requests 1000000;
    client_body_temp_path /mnt; proxy_temp_path /mnt;
    fastcgi_temp_path /mnt; uwsgi_temp_path /mnt; scgi_temp_path /mnt;
    server { listen 8443 ssl; ssl_certificate /mnt/server.pem; ssl_certificate_key /mnt/server.key; }
}
"""
# In namespaces of their own, so that the server ends with the job and nothing else can be reached.
SERVE = """ip link set lo up; mount --bind "$1" "$0/mnt"; mount --rbind /dev "$0/dev"
chroot "$0" nginx -e stderr -c /mnt/nginx.conf; shift; "$@"
"""
# Prints the seconds that each transfer took. The first also makes the connection.
JOB = f"""exec curl -sSf --http1.1 -H "Authorization: Bearer $TOKEN" -w '%{{time_total}}\\n' \
-o /dev/null 'https://{HOST}/small?[0-{REQUESTS}]' -o /dev/null https://{HOST}/large"""


def measure(runtime: Runtime, settings: Settings, folder: Path, options: Sequence[str]) -> tuple[float,
                                                                                                 float]:
    """Microseconds for a request, and seconds for the download."""
    trusted = str(folder / "server.pem")
    result = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", SERVE,
         str(settings.rootfs), str(folder), *runtime.command, "do", "--allow-net", HOST, *options, "--ro",
         trusted,
         "--env", f"CURL_CA_BUNDLE={trusted}", "--", "sh", "-c", JOB],
        env={**os.environ, "TOKEN": "the-value-of-a-secret-of-forty-bytes-000", "SSL_CERT_FILE": trusted},
        stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Failure(result.stderr.strip())
    _, *requests, download = map(float, result.stdout.split())
    return 1e6 * sum(requests) / len(requests), download


@contextmanager
def proxy(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        plain = measure(runtime, settings, folder, [])
        secret = measure(runtime, settings, folder,
                         ["--secret", f"TOKEN@{HOST}", "--allow-http", f"GET {HOST}/*"])
        return [plain[0], secret[0], secret[0] / plain[0],
                DOWNLOAD_BYTES / 1e6 / plain[1], DOWNLOAD_BYTES / 1e6 / secret[1], secret[1] / plain[1]]

    with tempfile.TemporaryDirectory(prefix="bench-", dir="/dev/shm") as name:
        folder = Path(name)
        (folder / "nginx.conf").write_text(NGINX)
        (folder / "small").write_text("x" * 1000)
        (folder / "large").write_bytes(os.urandom(DOWNLOAD_BYTES // 100) * 100)
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-nodes",
                        "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-out",
                        "server.pem",
                        "-keyout", "server.key"], cwd=folder, capture_output=True, check=True)
        yield [Trial([Figure("HTTPS, kept request, direct", "µs"),
                      Figure("HTTPS, kept request, proxied", "µs"),
                      Figure("HTTPS, kept request, proxied over direct", "×", most=MAX_REQUEST_RATIO),
                      Figure("HTTPS, download, direct", "MB/s"), Figure("HTTPS, download, proxied", "MB/s"),
                      Figure("HTTPS, download time, proxied over direct", "×", most=MAX_DOWNLOAD_RATIO)],
                     run, runtimes=(CSBX,))]
