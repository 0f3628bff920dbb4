// Names from model files, from the user's disk and from the environment, on their way to a message.
#include "diagnostics/explain/observation.h"
#include "fuzz/fuzz.h"
#include "os/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_control(const char *text) {
    while ((unsigned char)*text >= ' ')
        text++;
    return *text != '\0';
}

static bool take(const char *name, size_t size) {
    char printable[FUZZ_ROOM], *variables[] = {(char *)name, NULL}, **before = environ;
    rig_make_printable(memcpy(printable, name, size + 1));
    REQUIRE(!has_control(printable) && strlen(printable) == strlen(name), printable);

    rig_tail tail = rig_tail_of(printable), checked = tail;
    rig_make_printable(checked.text);
    REQUIRE(strcmp(tail.text, checked.text) == 0, tail.text);

    rig_text text = {0};
    rig_text_add_json(&text, name);
    char *json = rig_text_finish(&text);
    REQUIRE(json && !has_control(json) && !strchr(json, '<'), "");
    REQUIRE(strchr(json + 1, '"') == json + strlen(json) - 1, json);
    free(json);

    int layer = rig_layer_in(name);
    REQUIRE(layer >= RIG_NONE && layer <= INT16_MAX, "");

    environ = variables;
    rig_warn_of_misspellings(NULL);
    environ = before;
    return strcmp(printable, name) == 0;
}

#define TEN(text) text text text text text text text text text text

const fuzz_target fuzz_names = {
    "names", 2000, take,
    FUZZ_LIST("blk.12.attn_q.weight", "cache_k_l3 (view)", "OUTRIGGER_DEVISE=cpu",
              TEN("/un modèle, 模型 \"</script>")),
    .words =
        FUZZ_LIST("\x1b[2J", "\xe2\x80\xae\xe2\x80\xac", "\xed\xa0\x80", "\xf4\x90", "\\", "blk.")};
