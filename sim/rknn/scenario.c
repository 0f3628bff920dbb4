// Which chip to be and what is to go wrong; docs/rknpu.md gives the words.
#include "model.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

scenario the_scenario;

static int index_of(const char *word, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}

// "N" is the Nth call alone, and "N+" is that and all after it.
static bool read_fault(const char *name, const char *when) {
    static const char *const names[N_CALLS + 1] = {"create",  "set-core", "bind",   "run",
                                                   "destroy", "allocate", "import", "sync",
                                                   "free",    "zeros",    "hang"};
    char *end;
    int which = index_of(name, names);
    uint64_t first = strtoull(when, &end, 10);
    if (which < 0 || !isdigit((unsigned char)*when) || first == 0 ||
        (*end && strcmp(end, "+") != 0))
        return false;
    the_scenario.faults[which].first = first;
    the_scenario.faults[which].last = *end ? UINT64_MAX : first;
    return true;
}

static bool read_setting(const char *name, const char *value) {
    static const char *const products[N_PRODUCTS + 1] = {"f16", "int8", "int4", "f16-int4"};
    static const char *const flaws[N_FLAWS + 1] = {"stale-a", "stale-b", "rebind",
                                                   "short",   "tall",    "wide"};
    char *end;
    uint64_t number = strtoull(value, &end, 10);
    bool is_number = end != value && !*end;
    int type = index_of(value, products);
    if (strcasecmp(name, "chip") == 0 && chip_named(value))
        the_scenario.chip = chip_named(value);
    else if (strcasecmp(name, "dead-core") == 0 && is_number && number < 3)
        the_scenario.dead_cores |= 1U << number;
    else if (strcasecmp(name, "zeros") == 0 && type >= 0)
        the_scenario.zero_products |= 1U << type;
    else if (strcasecmp(name, "wrong") == 0 && index_of(value, flaws) >= 0)
        the_scenario.flaws |= 1U << index_of(value, flaws);
    else if (strcasecmp(name, "domain-mib") == 0 && is_number && number <= 4096)
        the_scenario.domain_size = number << 20;
    else
        return false;
    return true;
}

static bool read_item(char *item) {
    char *mark = item + strcspn(item, "@="), kind = *mark;
    *mark = '\0';
    if (kind)
        return (kind == '@' ? read_fault : read_setting)(item, mark + 1);
    bool *flag = strcasecmp(item, "wrap") == 0          ? &the_scenario.wraps
                 : strcasecmp(item, "slow") == 0        ? &the_scenario.is_slow
                 : strcasecmp(item, "quick-binds") == 0 ? &the_scenario.binds_quickly
                                                        : NULL;
    if (flag)
        *flag = true;
    return flag != NULL;
}

// Copies the item at *list, and moves past it. Commas or spaces part items, but spaces around an
// item's own marks do not. False if it does not fit.
static bool take_item(const char **list, char *item, size_t size) {
    size_t length = 0;
    while (**list && !strchr(SPACES ",", **list) && length + 1 < size) {
        char last = item[length++] = *(*list)++;
        const char *next = *list + strspn(*list, SPACES);
        if (strchr("@=", last) || (*next && strchr("@=+", *next)))
            *list = next;
    }
    item[length] = '\0';
    return length + 1 < size;
}

bool read_scenario(void) {
    const char *device = getenv("RKNPU_DEVICE"), *list = getenv("OUTRIGGER_RKNPU_SIM");
    char name[16] = "RK3588";
    if (device)
        sscanf(device + strspn(device, SPACES ","), "%15[^," SPACES "]", name);
    the_scenario = (scenario){.chip = chip_named(name), .domain_size = (uint64_t)4 << 30};

    for (char item[64]; list && *(list += strspn(list, SPACES ","));) {
        const char *start = list;
        if (!take_item(&list, item, sizeof item) || !read_item(item)) {
            fprintf(
                stderr,
                "rknpu-sim: OUTRIGGER_RKNPU_SIM has '%.*s', but takes wrap, slow, "
                "quick-binds, chip=NAME, dead-core=N, domain-mib=N, zeros=f16|int8|int4|f16-int4, "
                "wrong=stale-a|stale-b|rebind|short|tall|wide, and CALL@N or CALL@N+ for "
                "create, set-core, bind, run, destroy, allocate, import, sync, free, zeros or "
                "hang\n",
                (int)(list - start), start);
            return false;
        }
    }
    if (!the_scenario.chip)
        fprintf(stderr, "rknpu-sim: there is no model of %s\n", name);
    return the_scenario.chip != NULL;
}

bool is_to_fail(call which) {
    if (the_scenario.has_hung) {
        count("sim_calls_while_hung", 1);
        return true;
    }
    uint64_t number = ++the_scenario.faults[which].n_made;
    bool fails =
        number >= the_scenario.faults[which].first && number <= the_scenario.faults[which].last;
    count("sim_faults", fails);
    return fails;
}
