# The commands and options of `outrigger`. The parser's tables, `--help`, the man page and the shell
# completions are all made from this file, by packaging/generate.cmake.
#
# HELP is one line, shown everywhere. MORE is further sentences, for the man page. In both, `quoted`
# words are literal. A command runs rig_command_NAME(). An option sets its VARIABLE, or else the
# field of rig_arguments that has its name.

# Completion offers these, since listing the real devices would open each, which can take seconds.
set(devices auto cpu ref rknpu rknpu-sim et et-sim vulkan opencl)

cli_command(run TAKES "-- COMMAND..."
    HELP "run a llama.cpp or whisper.cpp program through Outrigger"
    MORE "Its input, output, signals and exit status pass through.
          If Outrigger ran under 90% of the arithmetic, a last line gives the cause and the remedy.")
cli_command(compare TAKES "FILE"
    HELP "time your llama.cpp on the model in FILE, with and without Outrigger"
    MORE "It needs `llama-bench`, and `llama-perplexity` for accuracy. Without `--device` it tries
          each real device. The screen can be pasted into an issue as it is.")
cli_command(explain TAKES "-- COMMAND..."
    HELP "run it, then say where each node ran and why; `--device none` leaves the plugin out"
    MORE "The program's own backends are explained too.")
cli_command(devices
    HELP "list this machine's devices, and why any is absent")
cli_command(check TAKES "[FILE]"
    HELP "compare a device with the reference, on its suite or on a FILE that `--verify` saved"
    MORE "The exit status is 1 if any answer differs, or if the driver crashes or hangs.
          The case is named, and the rest still run.")
cli_command(bench
    HELP "time the CPU's kernels against its roofline, or a device's matmuls against the CPU's")
cli_command(compile TAKES "FILE"
    HELP "compile a graph in text form (- for standard input), and print the result with reasons")

list(JOIN devices "`, `" device_list)
cli_option(device VALUE "D" FOR run compare explain check bench compile VARIABLE OUTRIGGER_DEVICE
    HELP "choose `auto` (the default), a name from `outrigger devices`, or a driver's path"
    MORE "The names are `${device_list}`, and each may end in :INDEX.
          `auto` takes a real NPU or ET-SoC1 card, and otherwise the CPU.
          A comma list gives the program one device each, named RIG0, RIG1 and so on.")
cli_option(place VALUE "cost|all" FOR run explain compile VARIABLE OUTRIGGER_PLACE
    HELP "with `all`, give the device every node that it can run, even if that is slower")
cli_option(strict FOR run VARIABLE OUTRIGGER_STRICT
    HELP "claim only what the device itself runs, for op tests"
    MORE "Like any switch, it may be given a value, as in `--strict=off`.")
cli_option(verify FOR run VARIABLE OUTRIGGER_VERIFY
    HELP "recompute the device's work on the CPU, and save the first region that differs"
    MORE "The file goes in the current folder.")
cli_option(report VALUE "FILE" FOR run VARIABLE OUTRIGGER_REPORT
    HELP "write who ran how many nodes, as JSON")
cli_option(host VALUE "FOLDER" FOR compare
    HELP "take llama.cpp's programs from this folder, rather than from PATH")
cli_option(json VALUE "FILE" FOR compare
    HELP "write the comparison as JSON too")
cli_option(json FOR devices
    HELP "print the devices as JSON")
cli_option(filter VALUE "TEXT" FOR check
    HELP "take only the cases whose names hold this text, or any of a comma list")
cli_option(list FOR check
    HELP "print the cases' names, and run none")
cli_option(fail-fast FOR check
    HELP "stop at the first failure")
cli_option(timeout VALUE "SECONDS" FOR check
    HELP "take a case to have hung after this long, rather than 120 seconds")
cli_option(json VALUE "FILE" FOR check
    HELP "write each case's verdict as JSON")
cli_option(junit VALUE "FILE" FOR check
    HELP "write each case's verdict as JUnit XML")
cli_option(save FOR bench
    HELP "keep the measured constants for the device's cost model")
cli_option(node VALUE "NAME" FOR explain
    HELP "tell one node's story")
cli_option(what-if VALUE "+OP,-OP" FOR explain
    HELP "predict the placement if a device or backend supported more ops, or fewer")
cli_option(backend VALUE "NAME" FOR explain
    HELP "advise on this ggml backend, rather than the first")
cli_option(json VALUE "FILE" FOR explain
    HELP "write the whole explanation as JSON")
cli_option(html VALUE "FILE" FOR explain
    HELP "write a page that shows the graph")
cli_option(trace VALUE "FILE" FOR explain
    HELP "write a timeline for Perfetto")
