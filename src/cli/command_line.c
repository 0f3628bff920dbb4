#include "cli/command_line.h"

#include "util/text.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static bool names_a_secret(const char *word) {
    static const char *const signs[] = {"key", "secret", "pass", "auth", "credential", "-hft"};
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    bool is_secret = strcasestr(name, "token") && !strcasestr(name, "tokens");
    for (size_t i = 0; i < RIG_COUNT_OF(signs); i++)
        is_secret |= strcasestr(name, signs[i]) != NULL;
    return is_secret;
}

// A script or a prompt has spaces, and a URL may hold a password or a token.
static void add_value(rig_text *text, const char *value) {
    if (strpbrk(value, " \t\n@?")) {
        rig_text_add(text, "...");
        return;
    }
    for (const char *part = value, *end; *part; part = *end ? end + 1 : end) {
        end = part + strcspn(part, ",");
        const char *slash = memrchr(part, '/', end - part), *name = slash ? slash + 1 : part;
        rig_text_add(text, "%s%.*s", part > value ? "," : "", (int)rig_min(end - name, 100), name);
    }
}

char *rig_describe_command(char *const *words) {
    rig_text text = {0};
    bool follows_secret = false;
    for (char *const *at = words; *at; at++) {
        const char *word = *at;
        int length = (int)strspn(word, NAME_CHARACTERS);
        bool has_value = length > 0 && word[length] == '=';
        rig_text_add(&text, "%s%.*s", at > words ? " " : "",
                     has_value && !follows_secret ? length + 1 : 0, word);
        const char *value = has_value ? word + length + 1 : word;
        // Any variable may be a secret, whatever its name.
        bool is_variable = has_value && *word != '-' && value[strspn(value, "0123456789")];
        if (follows_secret || is_variable || (has_value && names_a_secret(word)))
            rig_text_add(&text, "...");
        else
            add_value(&text, value);
        follows_secret = !follows_secret && *word == '-' && !has_value && names_a_secret(word);
    }
    return rig_text_finish(&text);
}

char *rig_find_model(char *const *words) {
    static const char *const options[] = {"-m", "--model", "-hf", "--hf-repo"};
    const char *found = NULL;
    // `python -m` names a module.
    for (char *const *at = words; *at && !found; at++)
        for (size_t i = 0; i < RIG_COUNT_OF(options) && !strstr(basename(words[0]), "python"); i++)
            found = strcmp(*at, options[i]) == 0 ? at[1] : found;
    for (char *const *at = words; *at && !found; at++)
        found = strcasestr(*at, ".gguf") && !strchr(basename(*at), ' ') ? *at : NULL;
    found = found ? found : getenv("LLAMA_ARG_MODEL");
    if (!found)
        return NULL;
    rig_text text = {0};
    if (strchr(found, ','))
        add_value(&text, found);
    else
        rig_text_add(&text, "%.200s", basename(found));
    return rig_text_finish(&text);
}
