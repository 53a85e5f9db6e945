# For tests of steps; load it after helpers, do and lasting.
# shellcheck disable=SC2016,SC2154 # the sandbox's shell expands these; run_lasting sets $stderr

# step [OPTION...] SCRIPT: runs it in the sandbox dev, and sets status, output and stderr.
step() {
    run_lasting exec "${@:1:$#-1}" dev -- sh -c "${!#}"
}

# assert_processes NAME...: exactly these are in dev, beside its init, counting zombies.
assert_processes() {
    step 'for file in /proc/[0-9]*/comm; do
        case $file in /proc/1/* | /proc/$$/*) ;; *) read -r name <$file && echo $name ;; esac; done'
    assert_output "$@"
}

assert_stopped() {
    assert_status "$1"
    assert_equal "$stderr" "csbx: the step was stopped: $2"
}
