#include "cli/worker.h"

#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TEXT_SIZE = 8192 };

typedef struct message {
    rig_request request;
    rig_test_case given; // with its strings in the fields below
    char name[256], text[TEXT_SIZE], earlier[TEXT_SIZE];
} message;

typedef struct greeting {
    rig_status status;
    rig_why why;
    int n_devices;
    char name[48];
} greeting;

// Each message is one packet. After a failure to receive, errno is EAGAIN if time ran out.
static bool transmit(int socket, const void *data, size_t size) {
    return send(socket, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receive(int socket, void *data, size_t size) {
    ssize_t length;
    do {
        errno = 0;
        length = recv(socket, data, size, 0);
    } while (length < 0 && errno == EINTR);
    return length == (ssize_t)size;
}

static rig_finding carry_out(const rig_worker *self, message *m, rig_device *device,
                             rig_device *reference) {
    rig_finding found = {.verdict = RIG_PASSED};
    m->given.text = m->text;
    m->given.earlier = *m->earlier ? m->earlier : NULL;
    if (m->request == RIG_INTRODUCE)
        rig_introduce(device);
    else if (m->request == RIG_SAVE)
        rig_save_wrong_region(device, reference, &m->given, m->name);
    else if (m->request != RIG_REPLAY)
        found = rig_judge_case(device, m->request == RIG_JUDGE ? reference : NULL, &m->given);
    else if (rig_capture_replay(self->capture, device, &found.why) != RIG_OK)
        found.verdict = RIG_FAILED;
    fflush(stdout);
    return found;
}

static _Noreturn void serve(const rig_worker *self, int socket) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rig_chosen chosen = {0};
    rig_device *reference = NULL;
    greeting hello = {0};
    hello.status = rig_open_chosen(&chosen, &hello.why);
    rig_device *device = chosen.devices[self->index];
    if (hello.status == RIG_OK) {
        hello.status = rig_open_reference(device, &reference, &hello.why);
        hello.n_devices = chosen.count;
        memcpy(hello.name, device->name, sizeof hello.name);
    }
    static message m;
    bool is_open = transmit(socket, &hello, sizeof hello) && hello.status == RIG_OK;
    while (is_open && receive(socket, &m, sizeof m)) {
        rig_finding found = carry_out(self, &m, device, reference);
        is_open = transmit(socket, &found, sizeof found);
    }
    rig_device_close(reference);
    rig_close_chosen(&chosen);
    exit(0);
}

// Gives its wait status.
static int reap(rig_worker *self, bool kills) {
    int status = 0;
    if (kills)
        kill(self->pid, SIGKILL);
    close(self->socket);
    while (waitpid(self->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    self->pid = 0;
    return status;
}

// Call this just after receive() has failed. False if the worker ended well.
static bool say_how_it_ended(rig_worker *self, const char *when, rig_why *why) {
    self->is_lost = true;
    self->has_hung = errno == EAGAIN;
    int status = reap(self, self->has_hung);
    if (self->has_hung)
        rig_say(why, "the driver hung%s: no answer in %d s, which --timeout sets", when,
                self->timeout);
    else if (WIFSIGNALED(status))
        rig_say(why, "the driver crashed%s: %s", when, strsignal(WTERMSIG(status)));
    else
        rig_say(why, "the driver ended the process%s, with status %d", when, WEXITSTATUS(status));
    return status != 0;
}

rig_status rig_start_worker(rig_worker *worker, rig_why *why) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return rig_fail(why, RIG_NO_MEMORY, "cannot make a socket: %s", strerror(errno));
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL); // ignoring it would lose the wait status
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        serve(worker, ends[1]);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return rig_fail(why, RIG_NO_MEMORY, "cannot start a process: %s", strerror(errno));
    }
    worker->pid = pid;
    worker->socket = ends[0];
    struct timeval limit = {.tv_sec = worker->timeout};
    setsockopt(worker->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    greeting hello;
    if (!receive(worker->socket, &hello, sizeof hello)) {
        say_how_it_ended(worker, " as it opened", why);
        return RIG_DEVICE_ERROR;
    }
    if (hello.status != RIG_OK) {
        reap(worker, false);
        return rig_fail(why, RIG_INVALID, "%s", hello.why.text);
    }
    worker->n_devices = hello.n_devices;
    memcpy(worker->name, hello.name, sizeof worker->name);
    return RIG_OK;
}

rig_finding rig_ask_worker(rig_worker *worker, rig_request request, const rig_test_case *given) {
    rig_finding found = {.verdict = RIG_FAILED};
    worker->is_lost = worker->has_hung = false;
    if (!worker->pid && rig_start_worker(worker, &found.why) != RIG_OK)
        return found;
    message m = {.request = request};
    if (given) {
        m.given = *given;
        snprintf(m.name, sizeof m.name, "%s", given->name);
        snprintf(m.text, sizeof m.text, "%s", given->text);
        snprintf(m.earlier, sizeof m.earlier, "%s", given->earlier ? given->earlier : "");
    }
    if (!transmit(worker->socket, &m, sizeof m) || !receive(worker->socket, &found, sizeof found))
        say_how_it_ended(worker, "", &found.why);
    else if (found.verdict == RIG_FAILED)
        reap(worker, true);
    return found;
}

rig_status rig_stop_worker(rig_worker *worker, rig_why *why) {
    if (!worker->pid)
        return RIG_OK;
    shutdown(worker->socket, SHUT_WR);
    receive(worker->socket, &(char){0}, 1);
    return say_how_it_ended(worker, " as it closed", why) ? RIG_DEVICE_ERROR : RIG_OK;
}
