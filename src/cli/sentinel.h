// Tells a signal that was sent to us alone from one sent to our whole process group or service,
// which our child has therefore had already. Nothing in a signal says which it was, so an idle
// process stands beside the child with every signal blocked, and we look at what it has pending.
//
// The simpler ways fall short. With exec() nobody is left to report afterwards, and a process group
// of the child's own loses job control and is still signalled by systemd.
#ifndef RIG_CLI_SENTINEL_H
#define RIG_CLI_SENTINEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct rig_sentinel {
    pid_t process; // 0 if there is none
    int input;     // the sentinel exits when this pipe closes, even if we are killed
    uint64_t heard;
} rig_sentinel;

// Where none can be started, every signal counts as sent to us alone.
void rig_sentinel_start(rig_sentinel *self);
void rig_sentinel_stop(rig_sentinel *self);

// Waits briefly, since a service manager signals one process after another. Each signal is heard
// once.
bool rig_sentinel_heard(rig_sentinel *self, int signal_number);

#endif
