// A transport that runs each launch on the vendor's simulator, with its checkers on. ET_SYS_EMU is
// the program's path. Between launches the card's memory is kept here.
#include "machine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Few shires, since it is slow; and not neighbours, so that a shire's number is not its rank.
enum { SHIRES = 0x15 };

// For boot.S: the kernel's entry point, and a line later any negative result.
#define MAILBOX (ARGUMENTS_START + 256)

static char *bytes_of(const chip *c, uint64_t address) {
    return c->memory.bytes + (address - DRAM_START);
}

static rig_status open_card(int index, chip **out_card, rig_et_properties *properties,
                            rig_why *why) {
    const char *program = getenv("ET_SYS_EMU");
    if (index != 0 || !program || access(program, X_OK) != 0)
        return rig_fail(why, RIG_NOT_FOUND, "ET_SYS_EMU needs to be the path of sys_emu");
    *properties = (rig_et_properties){"the vendor's sys_emu", true, SHIRES, 0};
    return open_chip(out_card, why);
}

static bool transfer(const char *path, char *bytes, size_t size, bool writes) {
    FILE *file = fopen(path, writes ? "wb" : "rb");
    size_t done = !file ? 0 : writes ? fwrite(bytes, 1, size, file) : fread(bytes, 1, size, file);
    return file && fclose(file) == 0 && done == size;
}

static bool simulate(uint32_t shire_mask, char *memory_path, size_t size, const char *log_path) {
    char shires[24], load[300], start[24], length[24];
    snprintf(shires, sizeof shires, "0x%x", shire_mask);
    snprintf(start, sizeof start, "0x%" PRIx64, ARGUMENTS_START);
    snprintf(load, sizeof load, "%s,%s", start, memory_path);
    snprintf(length, sizeof length, "%zu", size);
    static char boot[] = ET_IMAGES "boot.elf";
    // clang-format off
    char *words[] = {
        getenv("ET_SYS_EMU"), "-sp_dis", "-minions", "0xffffffff", "-shires", shires,
        "-mem_check", "-l1_scp_check", "-flb_check", "-Werror=tensors", "-Werror=memory",
        "-max_cycles", "100000000", "-elf_load", boot, "-file_load", load,
        "-dump_addr", start, "-dump_size", length, "-dump_file", memory_path, NULL};
    // clang-format on
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 1, log_path, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, 1, 2);
    pid_t child;
    int status = -1;
    if (words[0] && posix_spawn(&child, words[0], &actions, NULL, words, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

static rig_status explain(const char *log_path, rig_why *why) {
    char text[320] = "", found[320] = "it gave no reason";
    FILE *log = fopen(log_path, "r");
    while (log && fgets(text, sizeof text, log))
        if (strstr(text, "FATAL") || strstr(text, "ERROR") || strstr(text, "FAIL"))
            snprintf(found, sizeof found, "%.*s", (int)strcspn(text, "\n"), text);
    if (log)
        fclose(log);
    return rig_fail(why, RIG_DEVICE_ERROR, "sys_emu failed: %.290s", found);
}

static rig_status launch(chip *c, uint32_t shire_mask, const void *arguments, size_t size,
                         rig_et_outcome *outcome, rig_why *why) {
    (void)outcome;
    uint64_t mailbox[16] = {c->image.address + 4 * c->image.entry};
    memcpy(bytes_of(c, ARGUMENTS_START), arguments, size);
    memcpy(bytes_of(c, MAILBOX), mailbox, sizeof mailbox);
    const block *last = &c->memory.blocks[c->memory.n_blocks - 1];
    size_t used = last->address + last->size - ARGUMENTS_START;

    char folder[] = P_tmpdir "/sys_emu-XXXXXX", memory_path[64], log_path[64];
    if (!mkdtemp(folder))
        return rig_fail(why, RIG_DEVICE_ERROR, "cannot make a folder in " P_tmpdir);
    snprintf(memory_path, sizeof memory_path, "%s/memory", folder);
    snprintf(log_path, sizeof log_path, "%s/log", folder);
    bool has_run = transfer(memory_path, bytes_of(c, ARGUMENTS_START), used, true) &&
                   simulate(shire_mask, memory_path, used, log_path) &&
                   transfer(memory_path, bytes_of(c, ARGUMENTS_START), used, false);
    rig_status status = has_run ? RIG_OK : explain(log_path, why);
    unlink(memory_path);
    unlink(log_path);
    rmdir(folder);
    RIG_TRY(status);
    int64_t result;
    memcpy(&result, bytes_of(c, MAILBOX + LINE_SIZE), sizeof result);
    return result < 0 ? rig_fail(why, RIG_DEVICE_ERROR, "a kernel returned %" PRId64, result)
                      : RIG_OK;
}

const rig_et_transport *rig_et_transport_entry(void) {
    static const rig_et_transport transport = {
        .version = RIG_ET_TRANSPORT_VERSION, .open = open_card, .launch = launch, CHIP_ENTRIES};
    return &transport;
}
