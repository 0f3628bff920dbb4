#compdef outrigger

# Listing the real devices would open each, which takes seconds on a GPU.
_outrigger_devices() {
    local -a names=(auto cpu ref rknpu rknpu-sim et et-sim vulkan opencl)
    [[ $words[1] == explain ]] && names+=(none)
    compset -P '*,'
    if [[ $PREFIX == ([.~]*|*/*) ]]; then
        _files -g '*.so'
    else
        compadd -a names
    fi
}

# The words that _arguments leaves may start with the `--`.
_outrigger_command() {
    if [[ $words[1] == -- ]] && ((CURRENT > 1)); then
        shift words
        ((CURRENT--))
    fi
    _normal
}

local device='--device=[the device to use]:device:_outrigger_devices'
local place='--place=[how to share nodes between the device and the CPU]:rule:(cost all)'
local help='--help[describe this command]'
local command='*:::command:_outrigger_command'

if ((CURRENT == 2)); then
    local -a commands=(
        'run:run a llama.cpp or whisper.cpp program through Outrigger'
        'explain:run it, then say where each node ran and why'
        'devices:list the devices, and why any is absent'
        'check:compare a device with the reference'
        'bench:time the kernels of a device'
        'compile:compile a graph in text form'
        '--help:describe every command'
        '--version:print the version'
    )
    _describe command commands
    return
fi

shift words
((CURRENT--))
case $words[1] in
run)
    _arguments -S -A '-*' $help $device $place $command \
        '--strict[claim only what the device itself runs]' \
        '--verify[recompute its work on the CPU]' \
        '--report=[write who ran how many nodes]:file:_files'
    ;;
explain)
    _arguments -S -A '-*' $help $device $place $command \
        '--node=[tell the story of one node]:name: ' \
        '--what-if=[predict the placement if a backend supported more or less]:+OP,-OP: ' \
        '--backend=[the ggml backend to advise on]:name: ' \
        '--json=[write everything as JSON]:file:_files' \
        '--html=[write a page that shows the graph]:file:_files' \
        '--trace=[write a timeline for Perfetto]:file:_files'
    ;;
devices) _arguments $help '--json[print JSON]' ;;
check) _arguments $help $device '::saved case:_files' ;;
bench) _arguments $help $device '--save[keep the constants for the cost model]' ;;
compile) _arguments $help $device $place ':graph:_files' ;;
esac
