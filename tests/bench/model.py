"""A group of measurements yields trials. A trial runs under each runtime in turn, and gives some figures."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """A trial gave no figures, or a group could not be set up."""


@dataclass(frozen=True)
class Runtime:
    name: str
    command: Sequence[str]  # with its global flags
    variants: Mapping[str, Sequence[str]] = field(default_factory=dict)  # more flags, where a trial asks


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


@dataclass(frozen=True)
class Settings:
    rootfs: Path
    seconds: int  # for a trial that can run for any time


# What its trials need exists while the context is open.
Group = Callable[[Settings], AbstractContextManager[Sequence[Trial]]]
