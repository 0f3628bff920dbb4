#include "base/util.h"
#include "conformance/samples.h"
#include "support/fuzz_text.h"
#include "support/random_graph.h"
#include "support/testing.h"

enum { ROOM = 1 << 14 };

static void mutate(char *text, uint64_t *seed) {
    static const char *const words[] = {
        "0",    "1",      "-1",        "2",           "33",       "2147483647", "1e99",
        "nan",  "f16",    "q4_0",      "i64",         "opaque",   "[",          "]",
        ",",    "=",      "\n",        "-",           "_",        "%0",         "t1",
        "w0",   "\xff",   " as f16",   " then neg _", " into t2", " rows ids",  " shape=[0]",
        "pool", "resize", "attention", "argsort"};
    size_t at = rig_random_below(seed, (int64_t)strlen(text));
    while (at > 0 && !strchr(" [,=\n", text[at - 1]))
        at--;
    size_t end = at + (rig_random_below(seed, 4) ? strcspn(text + at, " ],=\n") : 0);
    const char *word = words[rig_random_below(seed, RIG_COUNT_OF(words))];
    char rest[ROOM];
    snprintf(rest, sizeof rest, "%s", text + end);
    snprintf(text + at, ROOM - at, "%s%s", word, rest);
}

TEST(damaged_text_gets_an_error_with_its_line_or_a_graph_that_runs) {
    for (uint64_t round = 0; round < 20000; round++) {
        char text[ROOM], *original = present(random_graph_text(round / 50, 2));
        snprintf(text, sizeof text, "%s", original);
        free(original);
        uint64_t seed = round;
        for (uint64_t i = 0; i <= round % 2; i++)
            mutate(text, &seed);
        LLVMFuzzerTestOneInput((const uint8_t *)text, strlen(text));
    }
    assert_true(n_fuzzed_graphs > 200);
}
