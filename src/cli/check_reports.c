// docs/drivers.md gives the fields.
#include "cli/check.h"

#include <math.h>
#include <string.h>

static void print_tally(const char *name, int length, const rig_result *results, int count,
                        bool has_details) {
    int counts[RIG_VERDICT_COUNT] = {0};
    const char *usual_reason = "";
    int most = 0;
    double stated_error = 0;
    for (const rig_result *each = results; each < results + count; each++) {
        counts[each->finding.verdict]++;
        int n_alike = 0;
        for (const rig_result *later = each;
             has_details && each->finding.verdict == RIG_DECLINED && later < results + count;
             later++)
            n_alike += strcmp(later->finding.why.text, each->finding.why.text) == 0;
        usual_reason = n_alike > most ? each->finding.why.text : usual_reason;
        most = n_alike > most ? n_alike : most;
        stated_error = fmax(stated_error, each->finding.stated_error);
    }
    printf("  %-11.*s %4d passed, %d declined, %d failed", length, name, counts[RIG_PASSED],
           counts[RIG_DECLINED], counts[RIG_FAILED]);
    if (has_details && stated_error > 0)
        printf("; held to its stated error of %.3g%%", 100 * stated_error);
    printf("%s%s\n", *usual_reason ? "; " : "", usual_reason);
}

void rig_print_tallies(const rig_check_run *run) {
    for (int first = 0, end = 0; first < run->count; first = end) {
        const char *name = run->results[first].name;
        int length = (int)strcspn(name, "/");
        while (end < run->count && strncmp(run->results[end].name, name, length + 1) == 0)
            end++;
        print_tally(name, length, run->results + first, end - first, true);
    }
    print_tally("in all", (int)strlen("in all"), run->results, run->count, false);
}

void rig_write_checks_as_json(rig_text *text, const rig_check_run *runs, int n_runs) {
    static const char *const verdicts[RIG_VERDICT_COUNT] = {"passed", "declined", "failed"};
    rig_text_add(text, "{\"version\": 1, \"devices\": [");
    for (const rig_check_run *run = runs; run < runs + n_runs; run++) {
        rig_text_add(text, "%s\n{\"name\": ", run > runs ? "," : "");
        rig_text_add_json(text, run->device);
        for (int i = 0; i < RIG_VERDICT_COUNT; i++)
            rig_text_add(text, ", \"%s\": %d", verdicts[i], run->counts[i]);
        rig_text_add(text, ", \"cases\": [");
        for (const rig_result *each = run->results; each < run->results + run->count; each++) {
            rig_text_add(text, "%s\n  {\"name\": ", each > run->results ? "," : "");
            rig_text_add_json(text, each->name);
            rig_text_add(text, ", \"verdict\": \"%s\", \"seconds\": %.4f, \"reason\": ",
                         verdicts[each->finding.verdict], each->seconds);
            rig_text_add_json(text, each->finding.why.text);
            if (each->finding.verdict == RIG_FAILED) {
                rig_text_add(text, ", \"graph\": ");
                rig_text_add_json(text, each->graph);
            }
            rig_text_add(text, "}");
        }
        rig_text_add(text, "]}");
    }
    rig_text_add(text, "]}\n");
}

// XML cannot hold most control characters, even escaped.
static void add_xml(rig_text *text, const char *before, const char *string, const char *after) {
    rig_text_add(text, "%s", before);
    for (const char *c = string; *c; c++) {
        bool is_control = (unsigned char)*c < ' ' && *c != '\n';
        rig_text_add(text, strchr("<>&\"", *c) ? "&#%d;" : "%c", is_control ? '?' : *c);
    }
    rig_text_add(text, "%s", after);
}

void rig_write_checks_as_junit(rig_text *text, const rig_check_run *runs, int n_runs) {
    rig_text_add(text, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for (const rig_check_run *run = runs; run < runs + n_runs; run++) {
        add_xml(text, "<testsuite name=\"", run->device, "\"");
        rig_text_add(text, " tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\">\n",
                     run->count, run->counts[RIG_FAILED], run->counts[RIG_DECLINED]);
        for (const rig_result *each = run->results; each < run->results + run->count; each++) {
            add_xml(text, "<testcase classname=\"", run->device, "\"");
            add_xml(text, " name=\"", each->name, "\"");
            rig_text_add(text, " time=\"%.4f\">", each->seconds);
            if (each->finding.verdict == RIG_DECLINED)
                add_xml(text, "<skipped message=\"", each->finding.why.text, "\"/>");
            if (each->finding.verdict == RIG_FAILED) {
                add_xml(text, "<failure message=\"", each->finding.why.text, "\">");
                add_xml(text, "", each->graph, "</failure>");
            }
            rig_text_add(text, "</testcase>\n");
        }
        rig_text_add(text, "</testsuite>\n");
    }
    rig_text_add(text, "</testsuites>\n");
}
