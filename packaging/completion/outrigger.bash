# Completion of `outrigger` for bash, with the bash-completion package.
# shellcheck shell=bash

_outrigger_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Listing the real devices would open each, which takes seconds on a GPU.
_outrigger_devices() {
    local names="auto cpu ref rknpu rknpu-sim et et-sim vulkan opencl"
    [[ ${words[1]} == explain ]] && names+=" none"
    if [[ $cur == [.~]* || $cur == */* ]]; then
        _filedir so
    else
        mapfile -t COMPREPLY < <(compgen -W "$names" -P "${cur%"${cur##*,}"}" -- "${cur##*,}")
    fi
}

# Where the command to run starts among bash's own words, which are also split at = and :.
_outrigger_command_start() {
    local i word start=-1 line=$COMP_LINE
    for ((i = 2; i <= cword && start < 0; i++)); do
        word=${words[i]}
        if [[ $word == -- ]] && ((i < cword)); then
            start=$((i + 1))
        elif [[ $word != -* ]]; then
            start=$i
        elif [[ $word != *=* && " $switches " != *" $word "* ]]; then
            ((i++))
        fi
    done
    ((start < 0)) && return 1
    for word in "${words[@]:0:start}"; do line=${line#*"$word"}; done
    local before=${COMP_LINE%"$line"}
    for ((i = 0; i < COMP_CWORD; i++)); do
        [[ $before == *[![:space:]]* ]] || break
        before=${before#*"${COMP_WORDS[i]}"}
    done
    offset=$i
}

_outrigger() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split options offset switches="--strict --verify --save --help"
    _init_completion -s -n : || return

    if ((cword == 1)); then
        _outrigger_offer "run explain devices check bench compile --help --version"
        return
    fi
    case ${words[1]} in
    run) options="--device --place --strict --verify --report" ;;
    explain) options="--device --place --node --what-if --backend --json --html --trace" ;;
    devices) options="--json" switches+=" --json" ;;
    check) options="--device" ;;
    bench) options="--device --save" ;;
    compile) options="--device --place" ;;
    *) return ;;
    esac

    if [[ ${words[1]} == @(run|explain) ]] && _outrigger_command_start; then
        _command_offset "$offset"
    elif [[ " $options " == *" $prev "* && " $switches " != *" $prev "* ]]; then
        case $prev in
        --device) _outrigger_devices ;;
        --place) _outrigger_offer "cost all" ;;
        --report | --json | --html | --trace) _filedir ;;
        esac
    elif [[ $cur != -* && ${words[1]} == @(check|compile) ]]; then
        _filedir
    else
        _outrigger_offer "$options --help"
    fi
}

complete -F _outrigger outrigger
