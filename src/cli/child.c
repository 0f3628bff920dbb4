#include "cli/child.h"

#include "cli/sentinel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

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
static void pass_on(const siginfo_t *info, pid_t child, rig_sentinel *sentinel) {
    // The terminal signals its whole group, but it hangs up on the session's leader alone.
    bool is_from_terminal =
        info->si_code > 0 && !(info->si_signo == SIGHUP && getsid(0) == getpid());
    bool is_shared = rig_sentinel_heard(sentinel, info->si_signo);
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
    rig_sentinel sentinel;
    rig_sentinel_start(&sentinel);
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(awaited, &info) > 0 && info.si_signo != SIGCHLD)
            pass_on(&info, child, &sentinel);
    }
    rig_sentinel_stop(&sentinel);
    return status;
}

int rig_run_child(char **command) {
    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (const int *each = passed_on; *each; each++)
        sigaddset(&awaited, *each);
    signal(SIGCHLD, SIG_DFL); // were it ignored, the child's status would be lost
    sigprocmask(SIG_BLOCK, &awaited, &before);

    pid_t child = start(command, &before);
    int error = errno, status = child > 0 ? await(child, &awaited) : -1;
    // What ended the child must not end us before we have reported, but a later Ctrl-C should.
    discard(&awaited);
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return status;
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
