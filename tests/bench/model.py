"""A group of measurements yields trials. A trial runs under each runtime in turn, and gives some figures."""

import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

# The runtimes, by the names that --runtimes takes. The modes are csbx with one more flag each.
RUNC, CSBX, RUNSC, CRUN = "runc", "csbx", "runsc", "crun"
AUDIT = "audit"
DO = "do"  # csbx do, where the others run a bundle
PLAIN_MODES = NO_FAST_PATH, PTRACE, STRICT = "no-fast-path", "ptrace", "strict"
COMPARED = (RUNC, CSBX, RUNSC, AUDIT, *PLAIN_MODES)


class Failure(Exception):
    """A trial gave no figures, or a group could not be set up."""


@dataclass(frozen=True)
class Runtime:
    name: str
    command: Sequence[str]  # with its global flags
    variants: Mapping[str, Sequence[str]] = field(default_factory=dict)  # more flags, where a trial asks
    policy: Mapping[str, str] = field(default_factory=dict)  # for csbx's --policy
    rounds: int = 1


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    least_ratio: float | None = None  # a target for csbx's median over runc's
    most: float | None = None  # a target for csbx's median itself


@dataclass(frozen=True)
class Trial:
    figures: Sequence[Figure]
    run: Callable[[Runtime], Sequence[float]]  # a value for each figure
    runtimes: Collection[str] = (RUNC, CSBX)
    repeats: int = 1  # runs in each round, for a short trial
    once: Collection[str] = ()  # runtimes that are too slow at it for more than one run


@dataclass(frozen=True)
class Result:
    figure: Figure
    samples: Mapping[str, Sequence[float]]  # by runtime

    @property
    def medians(self) -> dict[str, float]:
        return {runtime: statistics.median(values) for runtime, values in self.samples.items()}


@dataclass(frozen=True, eq=False)
class Settings:
    rootfs: Path
    seconds: int  # for a trial that can run for any time
    baseline: Runtime  # whose results are the right ones
    meter: Callable[[], float]  # the CPU seconds of all that has been started so far
    processes: Callable[[], set[int]]  # those of them that still run


# What its trials need exists while the context is open.
Group = Callable[[Settings], AbstractContextManager[Sequence[Trial]]]
