# Bash completion for csbx. Commands and flags come from --help, and containers from `csbx list`.

# Prints the line of a help text that describes each flag, cut to the flags and their values.
_csbx_flag_lines() {
    "$@" --help 2>/dev/null | sed -En '/^  -/ { s/^  //; s/  .*//; p }'
}

# _csbx_takes_value FLAG FLAG-LINES
_csbx_takes_value() {
    local pattern="(^|[[:space:]])$1(, --[a-z-]+)?(=| [A-Z0-9])"
    [[ $1 =~ ^-[a-z-]+$ && $2 =~ $pattern ]]
}

_csbx() {
    local csbx=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} command='' flag='' operands=0 root=() i word
    local lines words=''
    lines=$(_csbx_flag_lines "$csbx")
    # Bash makes a word of the = in --flag=value.
    [[ $current != = ]] || current=''
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == = ]]; then
            flag=${COMP_WORDS[i - 1]}
        elif [[ -n $flag ]]; then
            [[ $flag != --root ]] || root=(--root "$word")
            flag=''
        elif [[ $word == -- ]]; then
            operands=1
        elif [[ $word == -* ]]; then
            ! _csbx_takes_value "$word" "$lines" || flag=$word
        elif [[ -z $command ]]; then
            command=$word
            lines=$(_csbx_flag_lines "$csbx" "$command")
        else
            ((++operands))
        fi
    done

    if [[ -n $flag ]]; then
        words=$(sed -En "s/^${flag//[^a-z-]/}[= ]([a-z0-9]+(\\|[a-z0-9]+)+).*/\\1/p" <<<"$lines" | tr '|' ' ')
    elif [[ $operands -gt 0 && $command =~ ^(do|exec)$ ]]; then
        words=''
    elif [[ $current == -* ]]; then
        words="$(grep -oE -- '--[a-z][a-z-]*' <<<"$lines") --help"
    elif [[ -z $command ]]; then
        words=$("$csbx" --help | sed -En 's/^  ([a-z]+) .*/\1/p')
    elif [[ $operands == 0 && $command == snapshot ]]; then
        words='create list delete export import'
    elif [[ $operands == 1 && $command == rollback ]]; then
        words=$("$csbx" snapshot list --quiet 2>/dev/null)
    elif [[ $operands == 0 && $command =~ ^(delete|down|events|exec|kill|network|pause|ps|resume|rollback|start|state|update)$ ]]; then
        words=$("$csbx" "${root[@]}" list --quiet 2>/dev/null)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}

complete -o default -F _csbx csbx
