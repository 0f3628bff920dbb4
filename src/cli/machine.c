#include "cli/machine.h"

#include "os/host_memory.h"
#include "os/paths.h"
#include "os/system.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

// Gives what follows the label and its colon, on the first line that starts with it.
static void read_field(const char *name, const char *label, char *out, size_t size) {
    char path[PATH_MAX], line[256];
    rig_system_path(name, path, sizeof path);
    FILE *file = fopen(path, "re");
    while (file && !*out && fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        const char *value = line + strlen(label) + strspn(line + strlen(label), " \t:");
        snprintf(out, size, "%.*s", (int)strcspn(value, "\n"), value);
    }
    if (file)
        fclose(file);
}

rig_machine rig_this_machine(const char *processor) {
    rig_machine m = {0};
    size_t available;
    read_field("/proc/device-tree/model", "", m.board, sizeof m.board);
    snprintf(m.processor, sizeof m.processor, "%s", processor ? processor : "");
    read_field("/proc/cpuinfo", "model name", m.processor, sizeof m.processor);
    uname(&m.system);
    rig_host_memory(&available, &m.memory);
    snprintf(m.summary, sizeof m.summary, "%s%s%s%s%d cores, %.1f GiB; Linux %s on %s", m.board,
             *m.board ? ", " : "", m.processor, *m.processor ? ", " : "", rig_processor_count(),
             (double)m.memory / (1 << 30), m.system.release, m.system.machine);
    return m;
}
