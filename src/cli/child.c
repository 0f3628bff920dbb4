// Runs a command to its end, passing signals on.
#include "cli/launch.h"
#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// ---- The sentinel -------------------------------------------------------------------------------

// Tells a signal that was sent to us alone from one sent to our whole process group or service,
// which our child has therefore had already. Nothing in a signal says which it was, so an idle
// process stands beside the child with every signal blocked, and we look at what it has pending.
//
// The simpler ways fall short. With exec() nobody is left to report afterwards, and a process group
// of the child's own loses job control and is still signalled by systemd.
typedef struct sentinel {
    pid_t process; // 0 if there is none
    int input;     // the sentinel exits when this pipe closes, even if we are killed
    uint64_t heard;
} sentinel;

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

// Where none can be started, every signal counts as sent to us alone.
static void start_sentinel(sentinel *self) {
    int channel[2];
    *self = (sentinel){0};
    if (pipe2(channel, O_CLOEXEC) != 0)
        return;
    self->process = spawn_reader(channel[0]);
    self->input = channel[1];
    close(channel[0]);
    if (!self->process)
        close(channel[1]);
}

static void stop_sentinel(sentinel *self) {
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
static void replace(sentinel *self) {
    sentinel old = *self;
    start_sentinel(self);
    self->heard = old.heard | pending_for(old.process);
    stop_sentinel(&old);
}

// Waits briefly, since a service manager signals one process after another. Each signal is heard
// once.
static bool has_heard(sentinel *self, int signal_number) {
    uint64_t bit = (uint64_t)1 << (signal_number - 1);
    for (int i = 0; i < MOST_MILLISECONDS && self->process && !(self->heard & bit); i++) {
        if (pending_for(self->process) & bit)
            replace(self);
        else
            usleep(1000);
    }
    bool is_heard = self->heard & bit;
    self->heard &= ~bit;
    return is_heard;
}

// ---- The child ----------------------------------------------------------------------------------

// The stop signals are left out, so that job control stops both processes.
static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, 0};

// Returns the child's id, or -1 with errno set.
static pid_t start(char **command, const sigset_t *mask) {
    int channel[2], error = 0;
    if (pipe2(channel, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // the one signal that cannot be passed on
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
        error = errno;
        _exit(write(channel[1], &error, sizeof error) > 0 ? 127 : 126);
    }
    if (child < 0)
        error = errno;
    close(channel[1]);
    if (child > 0 && read(channel[0], &error, sizeof error) > 0)
        waitpid(child, NULL, 0);
    close(channel[0]);
    errno = error;
    return error ? -1 : child;
}

static void discard(const sigset_t *signals) {
    while (sigtimedwait(signals, NULL, &(struct timespec){0}) > 0)
        continue;
}

// A child must not get one signal twice, since many take the second as an order to give up their
// clean shutdown.
static void pass_on(const siginfo_t *info, pid_t child, sentinel *idler) {
    // The terminal signals its whole group, but it hangs up on the session's leader alone.
    bool is_from_terminal =
        info->si_code > 0 && !(info->si_signo == SIGHUP && getsid(0) == getpid());
    bool is_shared = has_heard(idler, info->si_signo);
    if (is_shared) { // `timeout` signals us first, and then again with the group
        sigset_t same;
        sigemptyset(&same);
        sigaddset(&same, info->si_signo);
        discard(&same);
    }
    bool has_had_it = (is_shared || is_from_terminal) && getpgid(child) == getpgrp();
    if (!has_had_it && info->si_pid != child)
        kill(child, info->si_signo);
}

static int await(pid_t child, const sigset_t *awaited) {
    sentinel idler;
    start_sentinel(&idler);
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(awaited, &info) > 0 && info.si_signo != SIGCHLD)
            pass_on(&info, child, &idler);
    }
    stop_sentinel(&idler);
    return status;
}

static void say_why_not(char **command, int error) {
    bool is_unlisted = error == ENOENT && !strchr(command[0], '/');
    rig_log("cannot run %s: %s", command[0],
            is_unlisted ? "there is no such command on PATH" : strerror(error));
    if (is_unlisted && strncmp(command[0], "llama", strlen("llama")) == 0)
        rig_log(RIG_HOW_TO_GET_LLAMA);
    if (is_unlisted && command[1] && strcmp(command[1], "--") == 0)
        rig_log("if it is part of an option, leave out the space, as in --strict=1 or --device "
                "cpu,ref");
}

int rig_launch(char **command, int *out_wait_status) {
    if (rig_is_model_file(command[0])) {
        rig_log("%s is a model, and Outrigger needs a program to run it; try `outrigger run -- "
                "llama-cli -m %s`, or `outrigger compare %s`",
                command[0], command[0], command[0]);
        return 126;
    }
    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (const int *each = passed_on; *each; each++)
        sigaddset(&awaited, *each);
    signal(SIGCHLD, SIG_DFL); // were it ignored, the child's status would be lost
    sigprocmask(SIG_BLOCK, &awaited, &before);

    pid_t child = start(command, &before);
    int error = errno;
    *out_wait_status = child > 0 ? await(child, &awaited) : -1;
    // What ended the child must not end us before we have reported, but a later Ctrl-C should.
    discard(&awaited);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (*out_wait_status >= 0)
        return 0;
    say_why_not(command, error);
    return error == ENOENT ? 127 : 126;
}

int rig_exit_like(int wait_status) {
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); // the child's core is the one that matters
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}
