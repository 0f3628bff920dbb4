// One token of a recurrence. Several values go together, so that each vector of the token is loaded
// once for them all. Their loads all come before their stores, which the compiler must assume
// overlap.
#include "cpu/ukernels/generic/simd.h"

enum { GROUP = 4 };

typedef enum rule { ADDS, ERASES, FEEDS_BACK } rule;

// Where `count` is LANES, these fold into plain loads and stores.
INLINE vf load(const float *from, int64_t count) {
    return vf_load_some(from, count, 0);
}

INLINE void sum_each(const vf sums[GROUP], int n_rows, float out[GROUP]) {
    if (n_rows == GROUP)
        vf_sum4(sums, out);
    else
        out[0] = vf_sum(sums[0]);
}

INLINE void add_products(const float *x, const float *rows, int64_t pitch, int n_rows,
                         int64_t count, vf sums[GROUP]) {
    vf shared = load(x, count);
    UNROLLED for (int r = 0; r < n_rows; r++) sums[r] += load(rows + r * pitch, count) * shared;
}

INLINE void probe_rows(const float *x, const float *rows, int64_t pitch, int n_rows, int64_t length,
                       float out[GROUP]) {
    vf sums[GROUP] = {0}, others[GROUP] = {0};
    int64_t i = 0;
    for (; i + 2 * (int64_t)LANES <= length; i += 2 * (int64_t)LANES) {
        add_products(x + i, rows + i, pitch, n_rows, LANES, sums);
        add_products(x + i + LANES, rows + i + LANES, pitch, n_rows, LANES, others);
    }
    for (; i < length; i += LANES)
        add_products(x + i, rows + i, pitch, n_rows, length - i, sums);
    UNROLLED for (int r = 0; r < n_rows; r++) sums[r] += others[r];
    sum_each(sums, n_rows, out);
}

typedef struct rows {
    const float *from;
    float *to;
    int64_t from_pitch, to_pitch;
} rows;

typedef struct update {
    vf decay, written[GROUP], probed[GROUP], sums[GROUP];
} update;

// Spare lanes are cleared before they are summed, since a value that is not finite spoils them.
INLINE void update_keys(const rig_recurrence_step *step, rule how, bool has_decays, rows s,
                        int n_rows, int64_t i, int64_t count, update *u) {
    vf key = load(step->key + i, count), query = load(step->query + i, count);
    vf decay = has_decays ? load(step->decays + i, count) : u->decay;
    vf states[GROUP];
    UNROLLED for (int r = 0; r < n_rows; r++) states[r] =
        load(s.from + r * s.from_pitch + i, count);
    UNROLLED for (int r = 0; r < n_rows; r++) states[r] = states[r] * decay + u->written[r] * key;
    UNROLLED for (int r = 0; r < n_rows && how == FEEDS_BACK; r++) states[r] +=
        u->probed[r] * load(step->feedback + i, count);
    UNROLLED for (int r = 0; r < n_rows; r++) {
        float *to = s.to + r * s.to_pitch + i;
        vf_store_some(to, states[r], count);
        u->sums[r] += (count < LANES ? load(to, count) : states[r]) * query;
    }
}

INLINE void recur_rows(const rig_recurrence_step *step, rule how, bool has_decays,
                       const float *values, rows s, int n_rows, float *out) {
    float probed[GROUP] = {0};
    if (how != ADDS)
        probe_rows(how == ERASES ? step->erase : step->probe, s.from, s.from_pitch, n_rows,
                   step->n_keys, probed);
    update u = {.decay = vf_all(step->decay)};
    UNROLLED for (int r = 0; r < n_rows; r++) {
        float erased = probed[r] * (has_decays ? 1 : step->decay);
        u.written[r] = vf_all(step->rate * (how == ERASES ? values[r] - erased : values[r]));
        u.probed[r] = vf_all(probed[r]);
    }
    int64_t i = 0;
    for (; i + LANES <= step->n_keys; i += LANES)
        update_keys(step, how, has_decays, s, n_rows, i, LANES, &u);
    if (i < step->n_keys)
        update_keys(step, how, has_decays, s, n_rows, i, step->n_keys - i, &u);
    sum_each(u.sums, n_rows, out);
}

INLINE void recur_by(rig_recurrence_step step, rule how, bool has_decays, const float *values,
                     int64_t n_values, rows s, float *out) {
    for (int64_t j = 0, count; j < n_values; j += count) {
        count = j + GROUP <= n_values ? GROUP : 1;
        if (count == GROUP)
            recur_rows(&step, how, has_decays, values + j, s, GROUP, out + j);
        else
            recur_rows(&step, how, has_decays, values + j, s, 1, out + j);
        s.from += count * s.from_pitch;
        s.to += count * s.to_pitch;
    }
}

void BASE(recur)(const rig_recurrence_step *step, const float *values, int64_t n_values,
                 const float *from, int64_t from_pitch, float *to, int64_t to_pitch, float *out) {
    rows s = {from, to, from_pitch, to_pitch};
    if (step->probe)
        recur_by(*step, FEEDS_BACK, true, values, n_values, s, out);
    else if (step->erase && step->decays)
        recur_by(*step, ERASES, true, values, n_values, s, out);
    else if (step->erase)
        recur_by(*step, ERASES, false, values, n_values, s, out);
    else if (step->decays)
        recur_by(*step, ADDS, true, values, n_values, s, out);
    else
        recur_by(*step, ADDS, false, values, n_values, s, out);
}

// Spare lanes are never read, so here they need no clearing.
INLINE void recur_columns(rig_recurrence_step step, rule how, bool has_decays, bool reads_old_state,
                          const float *values, rows s, int n_vectors, int64_t count, float *probed,
                          float *out) {
    vf written[GROUP], fed_back[GROUP], sums[GROUP] = {0}, next_probed[GROUP] = {0};
    UNROLLED for (ptrdiff_t c = 0; c < n_vectors; c++) {
        fed_back[c] = how == ADDS ? vf_all(0) : load(probed + c * LANES, count);
        vf value = load(values + c * LANES, count);
        written[c] = step.rate *
                     (how == ERASES ? value - fed_back[c] * (has_decays ? 1 : step.decay) : value);
    }
    for (int64_t i = 0; i < step.n_keys; i++, s.from += s.from_pitch, s.to += s.to_pitch) {
        float decay = has_decays ? step.decays[i] : step.decay;
        float key = step.key[i], query = step.query[i];
        float feedback = how == FEEDS_BACK ? step.feedback[i] : 0;
        float next_probe = how == ADDS ? 0 : step.next_probe[i];
        vf states[GROUP];
        UNROLLED for (ptrdiff_t c = 0; c < n_vectors; c++) states[c] =
            load(s.from + c * LANES, count);
        UNROLLED for (int c = 0; c < n_vectors && reads_old_state; c++) sums[c] +=
            states[c] * query;
        UNROLLED for (int c = 0; c < n_vectors; c++) states[c] =
            states[c] * decay + written[c] * key;
        UNROLLED for (int c = 0; c < n_vectors && how == FEEDS_BACK; c++) states[c] +=
            fed_back[c] * feedback;
        UNROLLED for (ptrdiff_t c = 0; c < n_vectors; c++) {
            vf_store_some(s.to + c * LANES, states[c], count);
            if (!reads_old_state)
                sums[c] += states[c] * query;
            if (how != ADDS)
                next_probed[c] += states[c] * next_probe;
        }
    }
    UNROLLED for (ptrdiff_t c = 0; c < n_vectors; c++) {
        vf_store_some(out + c * LANES, sums[c], count);
        if (how != ADDS)
            vf_store_some(probed + c * LANES, next_probed[c], count);
    }
}

INLINE void recur_across(const rig_recurrence_step *step, rule how, bool has_decays,
                         bool reads_old_state, const float *values, int64_t n_values, rows all,
                         float *out) {
    enum { WIDE = GROUP * LANES };
    for (int64_t j = 0, left; (left = n_values - j) > 0; j += left < WIDE ? LANES : WIDE) {
        rows s = {all.from + j, all.to + j, all.from_pitch, all.to_pitch};
        float *probed = how == ADDS ? NULL : step->probed + j;
        if (left < WIDE)
            recur_columns(*step, how, has_decays, reads_old_state, values + j, s, 1, left, probed,
                          out + j);
        else
            recur_columns(*step, how, has_decays, reads_old_state, values + j, s, GROUP, LANES,
                          probed, out + j);
    }
}

void BASE(recur_transposed)(const rig_recurrence_step *step, const float *values, int64_t n_values,
                            const float *from, int64_t from_pitch, float *to, int64_t to_pitch,
                            float *out) {
    rows s = {from, to, from_pitch, to_pitch};
    if (step->probe)
        recur_across(step, FEEDS_BACK, true, false, values, n_values, s, out);
    else if (step->erase && step->decays)
        recur_across(step, ERASES, true, false, values, n_values, s, out);
    else if (step->erase)
        recur_across(step, ERASES, false, false, values, n_values, s, out);
    else if (step->reads_old_state)
        recur_across(step, ADDS, true, true, values, n_values, s, out);
    else if (step->decays)
        recur_across(step, ADDS, true, false, values, n_values, s, out);
    else
        recur_across(step, ADDS, false, false, values, n_values, s, out);
}
