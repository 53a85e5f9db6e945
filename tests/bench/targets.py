"""What csbx aims for. A target whose figures were not all measured is left out."""

import operator
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import calls
import idle
import jobs
from model import AUDIT, CRUN, CSBX, DO, PTRACE, RUNC, RUNSC, Figure, Result

RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}
MEAN = Figure("mean, wall", "ms")
QUOTA_MEAN = Figure("mean, wall, quota of two", "ms")
ONE_PROCESSOR_MEAN = Figure("mean, wall, one processor", "ms")
FULL_MEAN = Figure(f"mean, {jobs.AT_ONCE} at once", "jobs/s")
MEANS = {MEAN: [jobs.WALL[name] for name in jobs.MAIN_JOBS],
         QUOTA_MEAN: list(jobs.QUOTA_WALL.values()),
         ONE_PROCESSOR_MEAN: list(jobs.ONE_PROCESSOR_WALL.values()),
         FULL_MEAN: list(jobs.FULL_RATE.values())}
# A thousandth of a core.
UNMEASURABLE_MS_A_SECOND = 1


@dataclass(frozen=True)
class Verdict:
    measure: str
    value: float
    relation: str
    bound: float

    @property
    def met(self) -> bool:
        return bool(RELATIONS[self.relation](self.value, self.bound))


def summarise(results: Sequence[Result]) -> Iterator[Result]:
    """Each geometric mean, for the runtimes that ran all of its jobs."""
    medians = {result.figure: result.medians for result in results}
    for mean, figures in MEANS.items():
        rows = [medians.get(figure, {}) for figure in figures]
        if samples := {runtime: [statistics.geometric_mean(row[runtime] for row in rows)]
                       for runtime in rows[0] if all(runtime in row for row in rows)}:
            yield Result(mean, samples)


def judge(results: Sequence[Result]) -> Iterator[Verdict]:
    medians: Mapping[Figure, Mapping[str, float]] = {result.figure: result.medians for result in results}

    def ratio(figure: Figure, over: str, under: str, relation: str, bound: float) -> Iterator[Verdict]:
        row = medians.get(figure, {})
        if over in row and under in row:
            yield Verdict(f"{figure.name}: {over} / {under}", row[over] / row[under], relation, bound)

    def value(figure: Figure, relation: str, bound: float) -> Iterator[Verdict]:
        if CSBX in medians.get(figure, {}):
            yield Verdict(f"{figure.name} ({figure.unit})", medians[figure][CSBX], relation, bound)

    for mean, runtime, bound in ((QUOTA_MEAN, CSBX, 1.5), (ONE_PROCESSOR_MEAN, CSBX, 1.5), (MEAN, DO, 1.3)):
        yield from ratio(mean, runtime, RUNC, "≤", bound)
        each = [verdict for figure in MEANS[mean] for verdict in ratio(figure, runtime, RUNC, "≤", 2.5)]
        yield from sorted(each, key=lambda verdict: verdict.value)[-1:]
    yield from ratio(FULL_MEAN, CSBX, RUNC, "≥", 0.65)
    yield from ratio(FULL_MEAN, CSBX, RUNSC, "≥", 3)
    yield from ratio(MEAN, PTRACE, RUNC, "≤", 2)
    yield from ratio(MEAN, RUNSC, CSBX, "≥", 3)
    for name in jobs.JOBS:
        yield from ratio(jobs.WALL[name], RUNSC, CSBX, "≥", 1.5)
        yield from ratio(jobs.CPU[name], CSBX, RUNSC, "<", 1)
    for name in ("stat", "open", "read", "pipe"):
        yield from ratio(calls.CALLS[name], CSBX, RUNSC, "<", 1)
    yield from ratio(calls.CALLS["exec"], CSBX, RUNC, "≤", 1.6)
    yield from ratio(jobs.START, CSBX, CRUN, "≤", 1)
    yield from value(idle.MEMORY, "≤", 3)
    yield from value(idle.CPU, "≤", UNMEASURABLE_MS_A_SECOND)
    yield from value(calls.SCALING, "≥", 1.7)
    yield from ratio(MEAN, AUDIT, CSBX, "≤", 1.1)
    for figure in medians:
        if figure.least_ratio:
            yield from ratio(figure, CSBX, RUNC, "≥", figure.least_ratio)
        if figure.most:
            yield from value(figure, "≤", figure.most)
