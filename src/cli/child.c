#include "cli/child.h"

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

int rig_run_child(char **command) {
    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (const int *each = passed_on; *each; each++)
        sigaddset(&awaited, *each);
    signal(SIGCHLD, SIG_DFL); // were it ignored, the child's status would be lost
    sigprocmask(SIG_BLOCK, &awaited, &before);

    pid_t child = start(command, &before);
    int status = -1;
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(&awaited, &info) <= 0 || info.si_signo == SIGCHLD)
            continue;
        // The terminal signals its whole group, child included, and a second Ctrl-C means more
        // than the first. But it hangs up on the session's leader alone.
        bool is_from_terminal =
            info.si_code > 0 && !(info.si_signo == SIGHUP && getsid(0) == getpid());
        if (!is_from_terminal && info.si_pid != child)
            kill(child, info.si_signo);
    }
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
