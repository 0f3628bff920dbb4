#include "passes/dump.h"

#include "ir/print.h"
#include "os/writing.h"
#include "util/log.h"
#include "util/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

char *rig_print_compiled(const rig_graph *graph, const rig_target *target) {
    const char *names[RIG_PLACE_COUNT];
    for (int place = 0; place < RIG_PLACE_COUNT; place++)
        names[place] = target->devices[place] ? target->devices[place]->name : "";
    names[RIG_AT_BIND] = "folded";
    return rig_print_placed(graph, names);
}

rig_status rig_prepare_dumps(const char *folder, rig_why *why) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.", folder);
    int error = rig_make_folders(path);
    if (access(path, W_OK) == 0)
        return RIG_OK;
    return rig_fail(why, RIG_INVALID, "OUTRIGGER_DUMP is %s, which cannot be written: %s",
                    rig_tail_of(folder).text, strerror(error ? error : errno));
}

void rig_dump(rig_dumps *dumps, const char *pass, const rig_graph *graph,
              const rig_target *target) {
    static atomic_int n_compiles;
    if (!target->options.dump)
        return;
    if (dumps->count == 0)
        dumps->compile = ++n_compiles;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%03d-%02d-%s.rig", target->options.dump, dumps->compile,
             dumps->count++, pass);
    rig_why why;
    if (rig_write_text(path, rig_print_compiled(graph, target), &why) != RIG_OK)
        rig_log("%s", why.text);
}
