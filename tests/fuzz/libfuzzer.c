// libFuzzer's way into the harness that FUZZ_TARGET names; with none, this lists them. FUZZ_CORPUS
// is a folder to put its samples and its dictionary in.
#include "fuzz/fuzz.h"
#include "os/writing.h"
#include "util/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { N_SAMPLES = 40 };

static const fuzz_target *target;

static void write_corpus(const char *folder) {
    char path[PATH_MAX], sample[FUZZ_ROOM];
    rig_why why;
    for (int i = 0; i < N_SAMPLES; i++) {
        snprintf(path, sizeof path, "%s/sample-%d", folder, i);
        size_t size = fuzz_sample(target, i, sample);
        REQUIRE(rig_write_file(path, sample, size, &why) == RIG_OK, why.text);
    }
    rig_text dictionary = {0};
    rig_text_add(&dictionary, "\" \"\n"); // it may not be empty
    for (const char *const *word = target->words; word && *word; word++) {
        rig_text_add(&dictionary, "\"");
        for (const char *c = *word; *c; c++)
            rig_text_add(&dictionary, "\\x%02x", (unsigned char)*c);
        rig_text_add(&dictionary, "\"\n");
    }
    snprintf(path, sizeof path, "%s.words", folder);
    REQUIRE(rig_write_text(path, rig_text_finish(&dictionary), &why) == RIG_OK, why.text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET"), *corpus = getenv("FUZZ_CORPUS");
    for (const fuzz_target *const *each = fuzz_targets; *each; each++)
        if (name && strcmp(name, (*each)->name) == 0)
            target = *each;
    if (!target) {
        if (name)
            printf("There is no harness called %s, only these:\n", name);
        for (const fuzz_target *const *each = fuzz_targets; *each; each++)
            puts((*each)->name);
        exit(name ? 2 : 0);
    }
    if (corpus)
        write_corpus(corpus);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    fuzz_take(target, input, size);
    return 0;
}
