#include "diagnostics/explain/report.h"

#include "os/paths.h"
#include "os/system.h"
#include "os/writing.h"
#include "util/counters.h"
#include "util/log.h"
#include "util/text.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { SECONDS_BETWEEN_WRITES = 2 };

static struct {
    pthread_mutex_t lock;
    char path[2 * PATH_MAX]; // absolute, because the host may change directory
    pid_t process;           // a forked child has our counters but must not write them
    uint64_t progress_written;
    bool has_failed, is_finished;
} report = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void add_group(rig_text *text, rig_counter_group group, const char *separator) {
    const rig_counter *counter;
    for (int i = 0; (counter = rig_counter_at(i)) != NULL; i++) {
        if (counter->group != group)
            continue;
        rig_text_add(text, "%s", separator);
        rig_text_add_json(text, counter->name);
        rig_text_add(text, ": %" PRIu64, counter->value);
        separator = ", ";
    }
}

rig_status rig_report_write(const char *path, rig_why *why) {
    rig_counter_named(RIG_COUNT_TOTALS, "graphs");
    rig_counter_named(RIG_COUNT_TOTALS, "compiles");
    rig_counter_named(RIG_COUNT_NODES, "cpu");
    rig_counter_named(RIG_COUNT_NODES, "host");
    rig_count("launches", 0);

    rig_text text = {0};
    rig_text_add(&text, "{\"version\": 1");
    add_group(&text, RIG_COUNT_TOTALS, ", ");
    rig_text_add(&text, ",\n \"nodes\": {");
    add_group(&text, RIG_COUNT_NODES, "");
    rig_text_add(&text, "},\n \"counters\": {");
    add_group(&text, RIG_COUNT_OTHER, "");
    rig_text_add(&text, "}}\n");
    return rig_write_text(path, rig_text_finish(&text), why);
}

// Counters only grow, so this changes whenever any does.
static uint64_t sum_of_counters(void) {
    uint64_t sum = 0;
    const rig_counter *counter;
    for (int i = 0; (counter = rig_counter_at(i)) != NULL; i++)
        sum += counter->value;
    return sum;
}

static void bring_up_to_date(bool is_last) {
    pthread_mutex_lock(&report.lock);
    uint64_t progress = sum_of_counters();
    rig_why why;
    if (!report.is_finished && progress != report.progress_written) {
        bool is_written = rig_report_write(report.path, &why) == RIG_OK;
        if (is_written)
            report.progress_written = progress;
        else if (!report.has_failed)
            rig_log("%s", why.text);
        report.has_failed = !is_written;
    }
    report.is_finished |= is_last;
    pthread_mutex_unlock(&report.lock);
}

static void write_at_exit(void) {
    if (getpid() == report.process)
        bring_up_to_date(true);
}

static void *keep_writing(void *unused) {
    for (;;) {
        sleep(SECONDS_BETWEEN_WRITES);
        bring_up_to_date(false);
    }
    return unused;
}

rig_status rig_report_start(const char *path, rig_why *why) {
    if (!path)
        return RIG_OK;
    RIG_TRY(rig_report_write(path, why));
    rig_absolute_path(path, report.path, sizeof report.path);
    report.process = getpid();
    atexit(write_at_exit);
    return RIG_OK;
}

// If the system refuses the thread, the next graph asks again.
void rig_report_keep_current(void) {
    static atomic_bool has_writer;
    if (!report.process || atomic_exchange(&has_writer, true))
        return;
    pthread_t writer;
    if (rig_start_thread(&writer, keep_writing, NULL))
        pthread_detach(writer);
    else
        has_writer = false;
}
