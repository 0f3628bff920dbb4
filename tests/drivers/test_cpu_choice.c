// The choice of an instruction set, on a processor that seems to have whatever an untried one
// needs.
#include "cpu/isa.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

static const char *pretended;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
bool __real_rig_cpu_has(const char *features);
bool __wrap_rig_cpu_has(const char *features);

bool __wrap_rig_cpu_has(const char *features) {
    return features == pretended || __real_rig_cpu_has(features);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST(an_untried_set_is_offered_but_never_the_default) {
    const rig_cpu_isa *const *untried = rig_all_isas, *chosen;
    while (*untried && !(*untried)->is_untried)
        untried++;
    if (!*untried) {
        skip();
        return;
    }
    pretended = (*untried)->needs;
    unsetenv("OUTRIGGER_CPU");
    expect_ok(rig_cpu_choose_isa(NULL, &chosen, &last_why));
    assert_false(chosen->is_untried);

    setenv("OUTRIGGER_CPU", "none of them", true);
    assert_int_equal(rig_cpu_choose_isa(NULL, &chosen, &last_why), RIG_INVALID);
    char last[32];
    snprintf(last, sizeof last, "or %s", (*untried)->name);
    assert_non_null(strstr(last_why.text, last));
}
