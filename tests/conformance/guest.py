"""Runs one of CPython's test modules inside a container.

job.json, beside this file, names the module and the tests to leave out. Each event is appended to
events.jsonl at once, so that a crash loses only the test that was running.
"""

import faulthandler
import importlib
import json
import os
import signal
import sys
import unittest
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
RUNNER = os.getpid()


def record(test: str, outcome: str, detail: str = "") -> None:
    # A test's forked child can stray back into the runner, and a test can close any descriptor left open.
    if os.getpid() == RUNNER:
        with open(FOLDER / "events.jsonl", "a") as events:
            events.write(json.dumps([test, outcome, detail]) + "\n")


class Suite(unittest.TestSuite):
    """Records each test when its turn comes and when it is over, which takes in the set-up of its class."""

    def __init__(self, tests: list[unittest.TestCase], result: unittest.TestResult) -> None:
        super().__init__(tests)
        self.result = result

    def __iter__(self) -> Iterator[unittest.TestCase]:
        result = self.result
        for test in super().__iter__():
            assert isinstance(test, unittest.TestCase)
            result.errors, result.failures, result.skipped, result.unexpectedSuccesses = [], [], [], []
            result.testsRun = 0
            record(test.id(), "started")
            yield test
            record(test.id(), *outcome_of(test, result))


def outcome_of(test: unittest.TestCase, result: unittest.TestResult) -> tuple[str, str]:
    problems = [text for _, text in result.errors + result.failures]
    if problems or result.unexpectedSuccesses:
        return "failed", problems[0] if problems else "unexpected success"
    # A skipped subtest is listed under an object of its own, and does not make the test a skipped one.
    reasons = [reason for skipped, reason in result.skipped if skipped is test or not result.testsRun]
    if reasons or not result.testsRun:
        return "skipped", reasons[0] if reasons else "its class or module was not set up"
    return "passed", ""


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from cases(item)
        else:
            yield item


def main() -> None:
    job = json.loads((FOLDER / "job.json").read_text())
    done = set(job["done"])

    def is_wanted(name: str) -> bool:
        short_name = ".".join(name.split(".")[-2:])
        return name not in done and not any(fnmatchcase(short_name, pattern) for pattern in job["excluded"])

    # As under regrtest: a crash prints the stacks, and these signals keep their default action.
    faulthandler.enable()
    for number in signal.SIGALRM, signal.SIGUSR1:
        faulthandler.register(number, chain=True)
    setattr(importlib.import_module("test.support"), "use_resources", job["resources"])

    module = importlib.import_module("test.test_" + job["module"])
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    result = unittest.TestResult()
    Suite([case for case in cases(suite) if is_wanted(case.id())], result).run(result)
    record("", "finished")

    # Threads that a failed test left behind must not keep the container alive.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
