#include "diagnostics/conformance/samples.h"
#include "fuzz/fuzz.h"
#include "support/testing.h"
#include "util/util.h"

typedef struct input {
    char bytes[FUZZ_ROOM];
    size_t size;
    uint64_t seed;
} input;

static size_t below(input *in, size_t n) {
    return n ? rig_random_below(&in->seed, (int64_t)n) : 0;
}

static void replace(input *in, size_t at, size_t end, const void *bytes, size_t size) {
    if (in->size + size >= FUZZ_ROOM)
        return;
    memmove(in->bytes + at + size, in->bytes + end, in->size - end);
    memcpy(in->bytes + at, bytes, size);
    in->size += size - (end - at);
}

static void change_a_word(input *in, const char *const *own) {
    static const char *const common[] = {
        "",  "0", "1", "-1", "2",  "33", "2147483647", "9223372036854775807", "1e99", ",",
        "=", "-", " ", "\n", "\r", "#",  "\xff"};
    size_t n_own = 0, at = below(in, in->size);
    while (own[n_own])
        n_own++;
    while (at > 0 && !strchr(" [,=@\n", in->bytes[at - 1]))
        at--;
    size_t end = at;
    for (bool replaces = below(in, 4); replaces && end < in->size; end++)
        if (strchr(" ],=@\n", in->bytes[end]))
            break;
    size_t choice = below(in, RIG_COUNT_OF(common) + n_own);
    const char *word = choice < n_own ? own[choice] : common[choice - n_own];
    replace(in, at, end, word, strlen(word));
}

// Most of a record is the padding of its strings, so this looks for a byte that is in use.
static void change_bytes(input *in) {
    static const int64_t numbers[] = {0, 1, 2, 3, 5, -1, -2, 64, INT32_MAX, INT32_MIN, INT64_MAX};
    size_t at = below(in, in->size), width = (size_t)1 << below(in, 4);
    for (int i = 0; i < 8 && !in->bytes[at]; i++)
        at = below(in, in->size);
    at -= at % width;
    size_t end = (size_t)rig_min((int64_t)(at + width), (int64_t)in->size);
    char run[300];
    memset(run, in->bytes[at], sizeof run);
    switch (below(in, 8)) {
    case 0:
        in->size = at;
        break;
    case 1:
        replace(in, at, at, run, below(in, sizeof run));
        break;
    case 2:
        in->bytes[at] = (char)below(in, 256);
        break;
    default:
        replace(in, at, end, &numbers[below(in, RIG_COUNT_OF(numbers))], end - at);
    }
}

static void mutate_samples(const fuzz_target *target) {
    enum { ROUNDS_A_SAMPLE = 20 };
    static input sample, in;
    int n_accepted = 0;
    for (int round = 0; round < target->n_rounds; round++) {
        if (round % ROUNDS_A_SAMPLE == 0) {
            sample.size = fuzz_sample(target, round / ROUNDS_A_SAMPLE, sample.bytes);
            if (!fuzz_take(target, sample.bytes, sample.size))
                fail_msg("%s refuses its sample %d", target->name, round / ROUNDS_A_SAMPLE);
        }
        memcpy(in.bytes, sample.bytes, in.size = sample.size);
        in.seed = round;
        for (int i = 0; i <= round % 2; i++)
            target->words &&below(&in, 8) ? change_a_word(&in, target->words) : change_bytes(&in);
        n_accepted += fuzz_take(target, in.bytes, in.size);
    }
    print_message("%s accepted %d of %d\n", target->name, n_accepted, target->n_rounds);
    assert_in_range(n_accepted, 1, target->n_rounds - 1);
}

TEST(damaged_input_is_refused_with_a_reason_or_is_safe_to_use) {
    for (const fuzz_target *const *target = fuzz_targets; *target; target++)
        mutate_samples(*target);
}
