# Completion of `outrigger` for fish.

# Prints the whole words of the command to run, and fails if that has not begun.
function __outrigger_command
    set -l words (commandline -opc)
    contains -- "$words[2]" run explain; or return 1
    set -e words[1..2]
    while string match -q -- '-*' $words[1]
        set -l option $words[1]
        set -e words[1]
        test $option = --; and break
        string match -qr -- '=|^--(strict|verify|help)$' $option; and continue
        set -q words[1]; or return 1
        set -e words[1]
    end
    if not set -q words[1]; and not contains -- -- (commandline -opc)
        string match -q -- '-*' (commandline -ct); and return 1
    end
    string escape -- $words
    return 0
end

function __outrigger_is
    set -l words (commandline -opc)
    contains -- "$words[2]" $argv; and not __outrigger_command >/dev/null
end

# Listing the real devices would open each, which takes seconds on a GPU.
function __outrigger_devices
    set -l word (string replace -r -- '^--device=' '' (commandline -ct))
    if string match -qr -- '^[.~]|/' $word
        __fish_complete_path $word
        return
    end
    set -l names auto cpu ref rknpu rknpu-sim et et-sim vulkan opencl
    __outrigger_is explain; and set -a names none
    set -l earlier (string replace -r -- '[^,]*$' '' $word)
    printf '%s\n' "$earlier"$names
end

complete -c outrigger -f
complete -c outrigger -n '__outrigger_command >/dev/null' \
    -a '(complete -C (string join " " -- (__outrigger_command) (commandline -ct)))'

set -l first complete -c outrigger -n 'test (count (commandline -opc)) = 1'
$first -a run -d 'Run a llama.cpp or whisper.cpp program through Outrigger'
$first -a explain -d 'Run it, then say where each node ran and why'
$first -a devices -d 'List the devices, and why any is absent'
$first -a check -d 'Compare a device with the reference'
$first -a bench -d 'Time the kernels of a device'
$first -a compile -d 'Compile a graph in text form'
$first -l help -d 'Describe every command'
$first -l version -d 'Print the version'

set -l when complete -c outrigger -n
$when '__outrigger_is run explain devices check bench compile' -l help -d 'Describe this command'
$when '__outrigger_is run explain check bench compile' -l device -xa '(__outrigger_devices)' \
    -d 'The device to use'
$when '__outrigger_is run explain compile' -l place -xa 'cost all' \
    -d 'How to share nodes between the device and the CPU'
$when '__outrigger_is run' -l strict -d 'Claim only what the device itself runs'
$when '__outrigger_is run' -l verify -d 'Recompute its work on the CPU'
$when '__outrigger_is run' -l report -rF -d 'Write who ran how many nodes'
$when '__outrigger_is explain' -l node -x -d 'Tell the story of one node'
$when '__outrigger_is explain' -l what-if -x \
    -d 'Predict the placement if a backend supported more or less'
$when '__outrigger_is explain' -l backend -x -d 'The ggml backend to advise on'
$when '__outrigger_is explain' -l json -rF -d 'Write everything as JSON'
$when '__outrigger_is explain' -l html -rF -d 'Write a page that shows the graph'
$when '__outrigger_is explain' -l trace -rF -d 'Write a timeline for Perfetto'
$when '__outrigger_is devices' -l json -d 'Print JSON'
$when '__outrigger_is bench' -l save -d 'Keep the constants for the cost model'
$when '__outrigger_is check compile' -F
