"""Which of CPython's tests are compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Module:
    name: str  # without "test_"
    group: str
    excluded: tuple[str, ...] = ()  # shell patterns for "Class.test_name"
    resources: tuple[str, ...] = ()  # the optional kinds of test that regrtest's -u turns on
    seconds: int = 600


OTHER_PROTOCOLS = (
    "*UDPLITE*", "*SCTP*", "*CANTest.*", "ISOTPTest.*", "J1939Test.*", "*RDSTest.*", "TIPC*", "*VSOCK*",
    "*Bluetooth*", "LinuxKernelCryptoAPI.*",
)

MODULES = (
    Module("os", "system"),
    Module("posix", "system"),
    Module("shutil", "system"),
    Module("tempfile", "system"),
    Module("pathlib", "system"),
    Module("fileio", "system"),
    Module("io", "system"),
    Module("mmap", "system"),
    Module("fcntl", "system"),
    Module("select", "system"),
    Module("selectors", "system"),
    Module("poll", "system"),
    Module("epoll", "system"),
    Module("subprocess", "system", seconds=1200),
    Module("signal", "system"),
    Module("threading", "system"),
    Module("pty", "system"),
    Module("glob", "system"),
    Module("stat", "system"),
    Module("tarfile", "system"),
    Module("resource", "system"),
    Module("time", "system"),
    Module("wait4", "system"),
    # test_idna looks up a name on the internet.
    Module("socket", "network", excluded=(*OTHER_PROTOCOLS, "GeneralModuleTests.test_idna")),
    Module("ssl", "network"),
    Module("asyncio", "network", seconds=1800),
    Module("httpservers", "network"),
    # It asks for the "network" resource, and uses loopback alone.
    Module("socketserver", "network", resources=("network",)),
)
