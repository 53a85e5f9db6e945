#!/usr/bin/env bats
# A sample of `make test-faults` and `make soak`.

load helpers

@test "failed calls, killed processes and full disks end in a clear error and leave nothing" {
    run python3 -B "$REPOSITORY/tests/faults/faults.py" --build "$(dirname "$CSBX")" --stride 23 --rounds 1
    assert_status 0
}

@test "containers in turn and at once leave nothing" {
    PYTHONPATH=$REPOSITORY/tests/faults run python3 -B "$REPOSITORY/tests/soak/soak.py" \
        --build "$(dirname "$CSBX")" --in-turn 10 --at-once 10 --processes 0
    assert_status 0
}
