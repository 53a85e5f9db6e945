# Shared by the containment tests.

load ../e2e/helpers
load ../e2e/do

teardown() {
    stop_bundle
    delete_containers
}

# field PID NAME: a line of /proc/PID/status.
field() {
    sed -n "s/^$2:\s*//p" "/proc/$1/status"
}
