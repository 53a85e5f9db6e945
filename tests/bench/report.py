"""The results as tables, as JSON and as a chart."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import jobs
from model import CSBX, RUNC, RUNSC, Result
from targets import MEAN, Verdict

CHART_COLOURS = {RUNC: "#8c959f", CSBX: "#0969da", RUNSC: "#d4a72c"}


def number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def print_row(name: str, unit: str, cells: Sequence[str]) -> None:
    print(f"{name:38}{unit:7}{''.join(f'{cell:>14}' for cell in cells)}".rstrip(), flush=True)


def print_heading(group: str, runtimes: Sequence[str]) -> None:
    print()
    print_row(f"[{group}]", "", runtimes)


def print_result(result: Result, runtimes: Sequence[str]) -> None:
    medians = result.medians

    def cell(runtime: str) -> str:
        if runtime not in medians:
            return ""
        if runtime == RUNC or not medians.get(RUNC) or result.figure.unit == "×":
            return number(medians[runtime])
        return f"{number(medians[runtime])} ({number(medians[runtime] / medians[RUNC])})"

    print_row(result.figure.name, result.figure.unit, [cell(runtime) for runtime in runtimes])


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    if verdicts:
        print(f"\n[targets: {sum(verdict.met for verdict in verdicts)} of {len(verdicts)} met]")
    for verdict in verdicts:
        target = f"{verdict.relation} {verdict.bound:g}"
        print(f"{verdict.measure:52}{verdict.value:7.2f}  {target:8}{'met' if verdict.met else 'MISSED'}")


def write_json(path: Path, machine: str, results: Sequence[Result], verdicts: Sequence[Verdict]) -> None:
    figures = [dict(name=result.figure.name, unit=result.figure.unit, medians=result.medians,
                    samples=result.samples) for result in results]
    document = dict(version=1, machine=machine, figures=figures,
                    targets=[dict(asdict(verdict), met=verdict.met) for verdict in verdicts])
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")


def write_chart(path: Path, results: Sequence[Result]) -> bool:
    """Bars of each job's wall time over runc's. Returns False if no job ran under runc."""
    rows = {result.figure.name.removesuffix(", wall"):
            {runtime: median / result.medians[RUNC] for runtime, median in result.medians.items()
             if runtime in CHART_COLOURS}
            for result in results
            if result.figure in (*jobs.WALL.values(), MEAN) and RUNC in result.samples}
    if not rows:
        return False
    width, left, right, top, bar, gap = 640, 110, 50, 40, 11, 9
    scale = (width - left - right) / math.ceil(max(max(row.values()) for row in rows.values()))
    shapes = [f'<text x="{left}" y="22" font-weight="bold">Wall time over runc\'s (shorter is better)</text>']
    for index, (runtime, colour) in enumerate(CHART_COLOURS.items()):
        x = width - 210 + 65 * index
        shapes.append(f'<rect x="{x}" y="13" width="10" height="10" fill="{colour}"/>'
                      f'<text x="{x + 14}" y="22">{runtime}</text>')
    y = top
    for name, row in rows.items():
        middle = y + bar * len(row) // 2
        shapes.append(f'<text x="{left - 8}" y="{middle + 4}" text-anchor="end">{name}</text>')
        for runtime, ratio in row.items():
            length = round(ratio * scale)
            shapes.append(f'<rect x="{left}" y="{y}" width="{length}" height="{bar - 1}" '
                          f'fill="{CHART_COLOURS[runtime]}"/><text x="{left + length + 4}" '
                          f'y="{y + bar - 2}" font-size="10">{ratio:.1f}</text>')
            y += bar
        y += gap
    path.write_text("\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" font-family="sans-serif" '
        'font-size="12">', '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"]))
    return True
