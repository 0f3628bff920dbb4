#include "os/settings.h"

#include "os/variables.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

enum { WORD_SIZE = 64 };

static bool copy_tidily(const char *start, size_t length, const char *unwanted, char *out,
                        size_t size) {
    for (; length > 0 && strchr(unwanted, *start); length--)
        start++;
    while (length > 0 && strchr(unwanted, start[length - 1]))
        length--;
    const char *home = length > 1 && strncmp(start, "~/", 2) == 0 ? getenv("HOME") : NULL;
    size_t skipped = home != NULL;
    int shown = (int)rig_min((int64_t)(length - skipped), (int64_t)size);
    bool fits =
        (size_t)snprintf(out, size, "%s%.*s", home ? home : "", shown, start + skipped) < size;
    if (!fits)
        memcpy(out + size - sizeof "...", "...", sizeof "...");
    return fits;
}

bool rig_tidy(const char *value, char *out, size_t size) {
    return copy_tidily(value, strlen(value), SPACES, out, size);
}

bool rig_next_item(const char **list, char *item, size_t size) {
    while (**list) {
        size_t length = strcspn(*list, ",");
        copy_tidily(*list, length, SPACES, item, size);
        *list += length + ((*list)[length] == ',');
        if (*item)
            return true;
    }
    return false;
}

bool rig_is_library_path(const char *name) {
    return strchr(name, '/') || strstr(name, ".so");
}

// Not tolower(), which in a Turkish host does not turn I into i.
static int plain(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c == '_' ? '-' : c;
}

static bool is_same_word(const char *a, const char *b) {
    for (; *a && plain(*a) == plain(*b); a++)
        b++;
    return !*a && !*b;
}

// Levenshtein's, one row at a time.
static int distance_between(const char *word, const char *choice) {
    int row[WORD_SIZE + 1], length = (int)strnlen(choice, WORD_SIZE);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (; *word; word++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replacing = diagonal + (plain(*word) != plain(choice[j - 1]));
            diagonal = row[j];
            row[j] = (int)rig_min(replacing, rig_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *rig_nearest(const char *word, const char *const *choices, int *out_distance) {
    const char *nearest = NULL;
    *out_distance = INT32_MAX;
    for (; *choices; choices++) {
        int distance = distance_between(word, *choices);
        if (distance < *out_distance) {
            *out_distance = distance;
            nearest = *choices;
        }
    }
    return nearest;
}

rig_status rig_choose(const char *what, const char *value, const char *const *choices,
                      int *out_index, rig_why *why) {
    char word[WORD_SIZE] = "";
    if (value)
        copy_tidily(value, strlen(value), SPACES ",", word, sizeof word);

    char valid[200] = "";
    for (int i = 0; choices[i]; i++) {
        if (!*word || is_same_word(word, choices[i])) {
            *out_index = i;
            return RIG_OK;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        size_t used = strlen(valid);
        snprintf(valid + used, sizeof valid - used, "%s%s", i ? separator : "", choices[i]);
    }
    return rig_fail(why, RIG_INVALID, "%s is '%s', but must be %s", what, word, valid);
}

rig_status rig_choose_switch(const char *what, const char *value, bool *out_is_on, rig_why *why) {
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true", NULL};
    int index;
    RIG_TRY(rig_choose(what, value, words, &index, why));
    *out_is_on = index % 2;
    return RIG_OK;
}

static rig_status read_choice(const char *name, const char *const *choices, int *out_index,
                              rig_why *why) {
    return rig_choose(name, rig_variable(name), choices, out_index, why);
}

static rig_status read_switch(const char *name, bool *out_is_on, rig_why *why) {
    return rig_choose_switch(name, rig_variable(name), out_is_on, why);
}

const char *const rig_placements[] = {"cost", "all", NULL};

rig_status rig_settings_read(rig_settings *out_settings, rig_why *why) {
    static const char *const privacies[] = {"compute", "any", "none", NULL};

    rig_settings settings = {.devices = rig_variable("OUTRIGGER_DEVICE"),
                             .report = rig_variable("OUTRIGGER_REPORT"),
                             .options = {.skipped = rig_variable("OUTRIGGER_SKIP"),
                                         .dump = rig_variable("OUTRIGGER_DUMP")}};
    if (!settings.devices || !settings.devices[strspn(settings.devices, SPACES ",")])
        settings.devices = "auto";

    int placement, privacy;
    RIG_TRY(read_choice("OUTRIGGER_PLACE", rig_placements, &placement, why));
    RIG_TRY(read_choice("OUTRIGGER_PRIVATE", privacies, &privacy, why));
    RIG_TRY(read_switch("OUTRIGGER_STRICT", &settings.options.strict, why));
    RIG_TRY(read_switch("OUTRIGGER_VERIFY", &settings.options.verify, why));
    RIG_TRY(read_switch("OUTRIGGER_POISON", &settings.poison, why));
    settings.options.place_all = placement == 1 || settings.options.strict;
    settings.privacy = (rig_privacy)privacy;
    *out_settings = settings;
    return RIG_OK;
}
