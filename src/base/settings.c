#include "base/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void copy_trimmed(const char *start, size_t length, char *out, size_t size) {
    while (length > 0 && isspace((unsigned char)*start)) {
        start++;
        length--;
    }
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    snprintf(out, size, "%.*s", (int)(length < size ? length : size), start);
}

bool rig_next_item(const char **list, char *item, size_t size) {
    while (**list) {
        size_t length = strcspn(*list, ",");
        copy_trimmed(*list, length, item, size);
        *list += length + ((*list)[length] == ',');
        if (*item)
            return true;
    }
    return false;
}

rig_status rig_choose(const char *what, const char *value, const char *const *choices,
                      int *out_index, rig_why *why) {
    char word[64] = "";
    if (value)
        copy_trimmed(value, strlen(value), word, sizeof word);

    char valid[200] = "";
    for (int i = 0; choices[i]; i++) {
        if (!*word || strcasecmp(word, choices[i]) == 0) {
            *out_index = i;
            return RIG_OK;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        size_t used = strlen(valid);
        snprintf(valid + used, sizeof valid - used, "%s%s", i ? separator : "", choices[i]);
    }
    return rig_fail(why, RIG_INVALID, "%s is '%s', but must be %s", what, word, valid);
}

static rig_status read_choice(const char *name, const char *const *choices, int *out_index,
                              rig_why *why) {
    return rig_choose(name, getenv(name), choices, out_index, why);
}

static rig_status read_switch(const char *name, bool *out_on, rig_why *why) {
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true", NULL};
    int index;
    RIG_TRY(read_choice(name, words, &index, why));
    *out_on = index % 2;
    return RIG_OK;
}

static const char *read_text(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

rig_status rig_settings_read(rig_settings *out_settings, rig_why *why) {
    static const char *const placements[] = {"cost", "all", NULL};
    static const char *const privacies[] = {"compute", "any", "none", NULL};

    rig_settings settings = {
        .devices = read_text("OUTRIGGER_DEVICE"),
        .report = read_text("OUTRIGGER_REPORT"),
        .options = {.skipped = read_text("OUTRIGGER_SKIP"), .dump = read_text("OUTRIGGER_DUMP")}};
    if (!settings.devices || !settings.devices[strspn(settings.devices, " \t\r\n,")])
        settings.devices = "auto";

    int placement, privacy;
    RIG_TRY(read_choice("OUTRIGGER_PLACE", placements, &placement, why));
    RIG_TRY(read_choice("OUTRIGGER_PRIVATE", privacies, &privacy, why));
    RIG_TRY(read_switch("OUTRIGGER_STRICT", &settings.options.strict, why));
    RIG_TRY(read_switch("OUTRIGGER_VERIFY", &settings.options.verify, why));
    RIG_TRY(read_switch("OUTRIGGER_POISON", &settings.poison, why));
    settings.options.place_all = placement == 1 || settings.options.strict;
    settings.privacy = (rig_privacy)privacy;
    *out_settings = settings;
    return RIG_OK;
}
