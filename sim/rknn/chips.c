#include "model.h"

#include <strings.h>

// The vendor does not say where the smaller chips split K, so they get the lower known limit.
static const chip chips[] = {
    {"RK3588", 3, 8192, {{8, 16, 32, 4}, {16, 32, 32, 4}, {32, 64, 32, 8}}},
    {"RK3576", 2, 4096, {{8, 16, 32, 4}, {16, 32, 32, 4}, {32, 64, 32, 8}, {8, 64, 32, 8}}},
    {"RK3562", 1, 4096, {{8, 8, 32, 4}, {16, 16, 32, 4}}},
    {"RK3566", 1, 4096, {{4, 8, 16, 4}, {8, 16, 32, 4}}},
    {"RK3568", 1, 4096, {{4, 8, 16, 4}, {8, 16, 32, 4}}},
};

const chip *chip_named(const char *name) {
    for (size_t i = 0; i < sizeof chips / sizeof *chips; i++)
        if (strcasecmp(name, chips[i].name) == 0)
            return &chips[i];
    return NULL;
}
