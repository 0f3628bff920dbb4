#include "caches.h"

#include <inttypes.h>
#include <stdlib.h>

// ---- Sets of harts ----------------------------------------------------------------------------

static hart_bitmap *bitmap_of(const chip *c, hart_set set) {
    return set > N_HARTS ? &c->bitmaps[set - N_HARTS - 1] : NULL;
}

static bool has_hart(const chip *c, hart_set set, uint32_t id) {
    return set > N_HARTS ? bitmap_of(c, set)->words[id / 64] >> id % 64 & 1 : set == id + 1;
}

static void make_bitmap(hart *h, hart_set *set) {
    chip *c = h->chip;
    if (c->n_bitmaps == c->bitmap_capacity) {
        size_t capacity = 2 * c->bitmap_capacity + 256;
        hart_bitmap *bitmaps = realloc(c->bitmaps, capacity * sizeof *bitmaps);
        if (!bitmaps)
            fault(h, "shares more lines than the host has memory to track");
        c->bitmaps = bitmaps;
        c->bitmap_capacity = capacity;
    }
    hart_bitmap *bitmap = &c->bitmaps[c->n_bitmaps++];
    *bitmap = (hart_bitmap){0};
    if (*set)
        bitmap->words[(*set - 1) / 64] = UINT64_C(1) << (*set - 1) % 64;
    *set = N_HARTS + c->n_bitmaps;
}

static void add_hart(hart *h, hart_set *set, uint32_t id) {
    if (*set == 0 || *set == id + 1) {
        *set = id + 1;
        return;
    }
    if (*set <= N_HARTS)
        make_bitmap(h, set);
    bitmap_of(h->chip, *set)->words[id / 64] |= UINT64_C(1) << id % 64;
}

static void remove_hart(const chip *c, hart_set *set, uint32_t id) {
    if (*set > N_HARTS)
        bitmap_of(c, *set)->words[id / 64] &= ~(UINT64_C(1) << id % 64);
    else if (*set == id + 1)
        *set = 0;
}

static void move_harts(hart *h, hart_set *to, hart_set *from) {
    if (*from <= N_HARTS) {
        if (*from)
            add_hart(h, to, *from - 1);
        *from = 0;
        return;
    }
    if (*to <= N_HARTS)
        make_bitmap(h, to);
    hart_bitmap *source = bitmap_of(h->chip, *from), *target = bitmap_of(h->chip, *to);
    for (int i = 0; i < N_HARTS / 64; i++)
        target->words[i] |= source->words[i];
    *source = (hart_bitmap){0};
}

// ---- Lines ------------------------------------------------------------------------------------

static uint32_t shire_of(const hart *h) {
    return h->id / SHIRE_HARTS;
}

static inline line *line_at(hart *h, const char *verb, uint64_t address) {
    uint64_t offset = address - DRAM_START;
    line *l = offset < DRAM_SIZE ? &h->chip->memory.lines[offset / LINE_SIZE] : NULL;
    if (!l || l->use == UNMAPPED)
        fault(h, "%s 0x%" PRIx64 ", which is outside every buffer", verb, address);
    if (l->use == STACK && (STACKS_END - 1 - address) / STACK_SIZE != h->id)
        fault(h, "%s 0x%" PRIx64 ", which is outside its own stack", verb, address);
    if (l->launch != h->chip->launch) // the firmware empties the caches between launches
        *l = (line){.launch = h->chip->launch, .use = l->use};
    return l;
}

// Checks that the access finds the newest copy, and brings the line as near as `cache`.
static inline void reach(hart *h, line *l, level cache, const char *verb, uint64_t address) {
    if (l->dirty_hart && (l->dirty_hart != h->id + 1 || cache != L1))
        fault(h, "%s the line of 0x%" PRIx64 ", which hart %d has written and not evicted", verb,
              address, l->dirty_hart - 1);
    if (l->dirty_shire && (l->dirty_shire != shire_of(h) + 1 || cache == L3))
        fault(h, "%s the line of 0x%" PRIx64 ", which shire %d has written and not evicted", verb,
              address, l->dirty_shire - 1);
    if (cache == L1) {
        if (has_hart(h->chip, l->stale_in_l1, h->id))
            fault(h, "%s 0x%" PRIx64 " through a stale copy in its L1", verb, address);
        if (has_hart(h->chip, l->in_l1, h->id))
            return;
        add_hart(h, &l->in_l1, h->id);
    }
    uint32_t own_shire = 1U << shire_of(h);
    if (cache == L3 || (l->in_l2 & own_shire))
        return;
    if (l->stale_in_l2 & own_shire)
        fault(h, "%s 0x%" PRIx64 " through a stale copy in its shire's L2", verb, address);
    l->in_l2 |= own_shire;
    h->chip->outcome->memory_bytes += LINE_SIZE;
}

void check_read(hart *h, level cache, uint64_t address) {
    line *l = line_at(h, "reads", address);
    reach(h, l, cache, "reads", address);
    if (cache == L1)
        l->quick_reader = h->tag;
}

void check_write(hart *h, level cache, uint64_t address) {
    line *l = line_at(h, "writes", address);
    if (l->use == READ_ONLY)
        fault(h, "writes 0x%" PRIx64 ", which is read-only", address);
    reach(h, l, cache, "writes", address);

    // Every copy that the store does not pass through goes stale.
    uint32_t passed = cache == L3 ? 0 : 1U << shire_of(h);
    l->stale_in_l2 |= l->in_l2 & ~passed;
    l->in_l2 &= passed;
    l->dirty_shire = cache == L3 ? 0 : shire_of(h) + 1;
    if (cache == L1)
        remove_hart(h->chip, &l->in_l1, h->id);
    move_harts(h, &l->stale_in_l1, &l->in_l1);
    l->quick_reader = l->quick_writer = cache == L1 ? h->tag : 0;
    if (cache == L1) {
        add_hart(h, &l->in_l1, h->id);
        l->dirty_hart = h->id + 1;
    } else {
        h->has_unfenced_stores = true;
    }
}

void evict_line(hart *h, uint64_t address) {
    line *l = line_at(h, "evicts", address);
    h->chip->outcome->evictions++;
    l->quick_reader = l->quick_writer = 0;
    remove_hart(h->chip, &l->in_l1, h->id);
    remove_hart(h->chip, &l->stale_in_l1, h->id);
    if (l->dirty_hart == h->id + 1)
        l->dirty_hart = 0;
    l->in_l2 &= ~(1U << shire_of(h));
    l->stale_in_l2 &= ~(1U << shire_of(h));
    if (l->dirty_shire == shire_of(h) + 1 && !l->dirty_hart) {
        l->dirty_shire = 0;
        h->chip->outcome->memory_bytes += LINE_SIZE;
    }
}
