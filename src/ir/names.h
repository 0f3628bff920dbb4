// The names in a graph's text form. A zeroed rig_names is empty and ready.
#ifndef RIG_IR_NAMES_H
#define RIG_IR_NAMES_H

#include "ir/graph.h"

typedef struct rig_names {
    rig_arena arena;
    struct rig_name *slots;
    size_t count, capacity;
} rig_names;

rig_tensor *rig_names_find(const rig_names *names, const char *name);
// Returns the table's own copy of a new name, or NULL if memory ran out.
const char *rig_names_add(rig_names *names, const char *name, rig_tensor *tensor);
void rig_names_free(rig_names *names);

// Names start with a letter, and hold letters, digits and any of "_.-~".
bool rig_is_name_character(char c);
// True if `word` is well formed and not a function, a number or a keyword.
bool rig_is_usable_name(const char *word);

// The keyword that declares a value of this role.
const char *rig_role_keyword(rig_role role);

#endif
