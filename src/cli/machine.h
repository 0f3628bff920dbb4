// This machine, as a report that is to be shared may name it.
#ifndef RIG_CLI_MACHINE_H
#define RIG_CLI_MACHINE_H

#include <stddef.h>
#include <sys/utsname.h>

typedef struct rig_machine {
    char board[96], processor[128]; // either may be empty
    struct utsname system;
    size_t memory;
    char summary[768]; // all of those, in one line
} rig_machine;

// `processor` is its name if that is known already, or NULL.
rig_machine rig_this_machine(const char *processor);

#endif
