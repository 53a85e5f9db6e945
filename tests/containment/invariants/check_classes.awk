# Reads docs/syscalls.md, a trace and the output of walk_calls, and prints each call that is not in its class.
FNR == 1 { file++ }
# With zeroes for arguments, of the calls that are "host or checked" only mmap is checked.
file == 1 && $2 ~ /^[0-9]+$/ { class[$2] = $7 != "|" && $4 == "`mmap`" ? "checked" : $6; refusal[$2] = $8 == "EPERM" ? 1 : 38 }
file == 2 { traced[$1] = 1 }
# Linux exempts uretprobe and uprobe from every filter, and fails them unless its own trampoline calls.
file == 3 && $1 != 335 && $1 != 336 {
    kind = $1 in class ? class[$1] : "unlisted"
    if (($2 in traced) != (kind == "sentry" || kind == "checked" || kind == "missing"))
        print $1, "is", kind, "but was", $2 in traced ? "intercepted" : "not intercepted"
    if (kind != "sentry" && kind != "checked" && kind != "host" && $3 != (kind == "refused" ? refusal[$1] : 38))
        print $1, "is", kind, "but gave errno", $3
}
