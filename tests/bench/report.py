"""The table of results: each runtime's median, its ratio to the first runtime's, and the second's target."""

import statistics
from collections.abc import Sequence

from model import Figure, Runtime


def print_row(name: str, unit: str, cells: Sequence[str], target: str) -> None:
    print(f"{name:38}{unit:7}{''.join(f'{cell:>12}' for cell in cells)}  {target}".rstrip(), flush=True)


def print_heading(runtimes: Sequence[Runtime]) -> None:
    names = [runtime.name for runtime in runtimes]
    print_row("", "", [*names, *(f"{name}/{names[0]}" for name in names[1:])], "target")


def verdict(figure: Figure, baseline: float, value: float) -> str:
    if figure.least_ratio:
        target, met = f"ratio at least {figure.least_ratio}", value >= figure.least_ratio * baseline
    elif figure.most:
        target, met = f"at most {figure.most}", value <= figure.most
    else:
        return ""
    return f"{target}: {'met' if met else 'MISSED'}"


def print_figure(figure: Figure, samples: Sequence[Sequence[float]]) -> None:
    """`samples` has a value a round for each runtime."""
    baseline, *others = [statistics.median(values) for values in samples]
    cells = [f"{value:.2f}" for value in (baseline, *others, *(other / baseline for other in others))]
    print_row(figure.name, figure.unit, cells, verdict(figure, baseline, others[0]))
