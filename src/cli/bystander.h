// Tells a signal that was sent to us alone from one sent to our whole process group or service,
// which our child has therefore had already. Nothing in a signal says which it was, so an idle
// process stands beside the child with every signal blocked, and we look at what it has pending.
#ifndef RIG_CLI_BYSTANDER_H
#define RIG_CLI_BYSTANDER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct rig_bystander {
    pid_t process; // 0 if there is none
    int input;     // it ends when this is closed, however we end
    uint64_t heard;
} rig_bystander;

// Where none can be started, every signal counts as sent to us alone.
void rig_bystander_start(rig_bystander *self);
void rig_bystander_stop(rig_bystander *self);

// Waits briefly, since a service manager signals one process after another. Each signal is heard
// once.
bool rig_bystander_heard(rig_bystander *self, int signal_number);

#endif
