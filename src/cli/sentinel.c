#include "cli/sentinel.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_MILLISECONDS = 100 };

// The sentinel is another program, not a fork, or `killall outrigger` and `pkill -f outrigger`
// would signal it as well, and the child would never hear of them.
static pid_t spawn_reader(int input) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all;
    pid_t process;
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    bool has_started =
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn(&process, "/bin/cat", &files, &attributes, (char *[]){"cat", NULL},
                    (char *[]){NULL}) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return has_started ? process : 0;
}

void rig_sentinel_start(rig_sentinel *self) {
    int channel[2];
    *self = (rig_sentinel){0};
    if (pipe2(channel, O_CLOEXEC) != 0)
        return;
    self->process = spawn_reader(channel[0]);
    self->input = channel[1];
    close(channel[0]);
    if (!self->process)
        close(channel[1]);
}

void rig_sentinel_stop(rig_sentinel *self) {
    if (!self->process)
        return;
    kill(self->process, SIGKILL);
    waitpid(self->process, NULL, 0);
    close(self->input);
    self->process = 0;
}

// Bit 0 is signal 1.
static uint64_t pending_for(pid_t process) {
    static const char key[] = "ShdPnd:";
    char path[64], line[256];
    uint64_t pending = 0;
    snprintf(path, sizeof path, "/proc/%ld/status", (long)process);
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            pending = strtoull(line + strlen(key), NULL, 16);
    if (file)
        fclose(file);
    return pending;
}

// A pending signal cannot be cleared from outside, so a sentinel that has one is replaced. The new
// one starts before the old one stops, so that no signal is missed.
static void replace(rig_sentinel *self) {
    rig_sentinel old = *self;
    rig_sentinel_start(self);
    self->heard = old.heard | pending_for(old.process);
    rig_sentinel_stop(&old);
}

bool rig_sentinel_heard(rig_sentinel *self, int signal_number) {
    uint64_t bit = (uint64_t)1 << (signal_number - 1);
    for (int i = 0; i < MOST_MILLISECONDS && self->process && !(self->heard & bit); i++) {
        if (pending_for(self->process) & bit)
            replace(self);
        else
            usleep(1000);
    }
    bool has_heard = self->heard & bit;
    self->heard &= ~bit;
    return has_heard;
}
