#include "os/witness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The variable may have outlived its command, and now name another process's file.
static int open_witness(int flags) {
    const char *path = getenv(RIG_WITNESS_VARIABLE);
    char target[64] = "";
    bool is_ours = path && readlink(path, target, sizeof target - 1) > 0 &&
                   strstr(target, "memfd:" RIG_WITNESS_VARIABLE);
    return is_ours ? open(path, flags | O_CLOEXEC) : -1;
}

void rig_tell_witness(rig_mark mark, const char *text) {
    int file = open_witness(O_WRONLY | O_APPEND);
    if (file < 0)
        return;
    char line[512];
    int length = snprintf(line, sizeof line, "%c%.500s\n", mark, text);
    for (int i = 0; i < length - 1; i++)
        line[i] = (char)(line[i] == '\n' ? ' ' : line[i]);
    ssize_t ignored = write(file, line, length);
    (void)ignored;
    close(file);
}

rig_counter_table *rig_map_witness(void) {
    int file = open_witness(O_RDWR);
    if (file < 0)
        return NULL;
    void *table =
        mmap(NULL, sizeof(rig_counter_table), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return table == MAP_FAILED ? NULL : table;
}
