// A transport, driven directly with kernels made for the purpose. It is et-sim unless ET_TRANSPORT
// names another library. With ET_RECORD set, the instructions' results are written to that file.
#include "drivers/et/card.h"
#include "kernels/misuse.h"
#include "kernels/probes.h"
#include "os/paths.h"
#include "os/reading.h"
#include "support/testing.h"
#include "util/half.h"
#include "util/util.h"

#include <dlfcn.h>
#include <limits.h>

static const rig_et_transport *transport;
static rig_et_card *card;

static const rig_et_transport *load_transport(void) {
    char own[PATH_MAX];
    rig_own_library_path("liboutrigger-et-sim.so", own, sizeof own);
    const char *other = getenv("ET_TRANSPORT");
    union {
        void *pointer;
        const rig_et_transport *(*call)(void);
    } entry = {
        present(dlsym(present(dlopen(other ? other : own, RTLD_NOW)), "rig_et_transport_entry"))};
    return entry.call();
}

// The vendor's firmware takes a while to boot, so the tests share a card.
static void load(const char *image_path) {
    if (rig_et_image_size == 0)
        skip(); // there is no RISC-V compiler
    if (!card) {
        transport = load_transport();
        expect_ok(transport->open(0, &card, &(rig_et_properties){0}, &last_why));
    }
    char *image;
    size_t size;
    expect_ok(rig_read_file(image_path, 1 << 20, &image, &size, &last_why));
    expect_ok(transport->load(card, image, size, &last_why));
    free(image);
}

static uint64_t uploaded(const void *bytes, size_t size) {
    uint64_t address = 0;
    expect_ok(transport->alloc(card, size, &address, &last_why));
    expect_ok(transport->upload(card, address, bytes, size, &last_why));
    return address;
}

// ---- Instructions -----------------------------------------------------------------------------

#define NAME(name, ...) name,
static const char *const probe_names[] = {VECTOR_PROBES(NAME) INTEGER_PROBES(NAME)
                                              TENSOR_PROBES(NAME)};
enum { N_PROBES = RIG_COUNT_OF(probe_names) };

static void fill_inputs(probe_memory *m) {
    // Zeros, all ones, subnormals, the ends of each format, and ties in each kind of rounding.
    static const uint32_t floats[] = {
        0x00000000, 0x00000000, 0xffffffff, 0xffffffff, 0x80000000, 0x00000001, 0x807fffff,
        0x00800000, 0x7f7fffff, 0x7f800000, 0xff800000, 0x7fc00000, 0x7f800001, 0x3f000000,
        0xbfc00000, 0x40200000, 0x3f800000, 0x3f800001, 0x4f000000, 0xcf000001, 0x477fe000,
        0x477ff000, 0x38800000, 0x387fe000, 0xb87ff000, 0x33800000, 0x3f801000, 0xc2fc0000,
        0xc2fe0000, 0x42ff0000, 0x7e800001, 0x3effffff};
    static const uint16_t halves[] = {0x0001, 0x83ff, 0x0400, 0x7bff,
                                      0x7c00, 0xfc00, 0x7c01, 0x8000};
    uint64_t seed = 1;
    for (size_t i = 0; i < PROBE_WORDS; i++) {
        uint32_t near_one = (uint32_t)(seed = rig_mix(seed, i)) % (12 << 23) + (121 << 23);
        m->a[i] = i < RIG_COUNT_OF(floats) ? floats[i] : near_one | (i % 3 == 0 ? 1U << 31 : 0);
        m->c[i] = (near_one & 0xffff0000) | (i < RIG_COUNT_OF(halves) ? halves[i] : seed >> 48);
    }
    for (size_t i = 0; i < PROBE_WORDS; i++)
        m->b[i] = m->a[i % 6 == 1 ? i : (i * 11 + 4) % PROBE_WORDS];
    for (size_t i = 0; i < sizeof m->tame / sizeof(uint32_t); i++)
        m->tame[i / 16][i % 16] =
            i % 23 == 5 ? 0 : rig_float_bits((float)(int32_t)(seed = rig_mix(seed, i)) * 0x1p-31F);
    m->tame[21][3] = 0x7f800000; // which meets the zero in the first row
}

static probe_memory *run_probes(void) {
    load(ET_IMAGES "probes.elf");
    size_t size = sizeof(probe_memory) + sizeof(uint32_t[N_PROBES][PROBE_WORDS]);
    probe_memory *m = present(calloc(1, size));
    fill_inputs(m);
    uint64_t address = uploaded(m, size);
    expect_ok(
        transport->launch(card, 1, &address, sizeof address, &(rig_et_outcome){0}, &last_why));
    expect_ok(transport->download(card, m, address, size, &last_why));
    transport->free(card, address);
    return m;
}

static void record(const probe_memory *m, const char *path) {
    FILE *file = present(fopen(path, "w"));
    for (int probe = 0; probe < N_PROBES; probe++) {
        fputs(probe_names[probe], file);
        for (int i = 0; i < PROBE_WORDS; i++)
            fprintf(file, " %08x", m->results[probe][i]);
        fputc('\n', file);
    }
    fclose(file);
}

// The chip's 2^x, log2 and reciprocal come from tables, and may be out in the last place.
static int count_differences(const char *name, const uint32_t *found, char *line) {
    assert_string_equal(strtok(line, " "), name);
    int count = 0;
    for (int i = 0; i < PROBE_WORDS; i++) {
        int64_t wanted = strtol(present(strtok(NULL, " ")), NULL, 16);
        if (llabs(wanted - found[i]) <= (name[0] == '~'))
            continue;
        print_error("%s gives %08x for input %d, not %08x\n", name, found[i], i, (unsigned)wanted);
        count++;
    }
    return count;
}

TEST(any_card_computes_each_instruction_as_recorded) {
    probe_memory *m = run_probes();
    const char *new_recording = getenv("ET_RECORD");
    if (new_recording)
        record(m, new_recording);
    FILE *file = present(fopen(ET_RECORDING, "r"));
    char line[16 * PROBE_WORDS];
    int count = 0;
    for (int probe = 0; probe < N_PROBES; probe++)
        count += count_differences(probe_names[probe], m->results[probe],
                                   present(fgets(line, sizeof line, file)));
    fclose(file);
    free(m);
    assert_int_equal(count, 0);
}

// ---- Mistakes ---------------------------------------------------------------------------------

static rig_status make(mistake chosen, uint32_t *out_received) {
    enum { TWO_SHIRES = 0x5 };
    load(ET_IMAGES "misuse.elf");
    static const char zeros[MISUSE_LINES * ET_LINE];
    misuse plan = {.launch = {.status = uploaded(zeros, sizeof(et_status)),
                              .shire_mask = TWO_SHIRES,
                              .n_shires = 2},
                   .lines = uploaded(zeros, sizeof zeros),
                   .mistake = chosen};
    rig_status status =
        transport->launch(card, TWO_SHIRES, &plan, sizeof plan, &(rig_et_outcome){0}, &last_why);
    assert_int_equal(
        transport->download(card, out_received, plan.lines + ET_LINE, sizeof *out_received, NULL),
        RIG_OK);
    transport->free(card, plan.lines);
    transport->free(card, plan.launch.status);
    return status;
}

static void expect_clean_handover(void) {
    uint32_t received;
    expect_ok(make(NO_MISTAKE, &received));
    assert_int_equal(received, HANDED_OVER);
}

// `ours` and `theirs` are parts of the two simulators' messages.
static void expect_caught(mistake chosen, const char *ours, const char *theirs) {
    assert_int_equal(make(chosen, &(uint32_t){0}), RIG_DEVICE_ERROR);
    expect_text(last_why.text, getenv("ET_TRANSPORT") ? theirs : ours);
}

TEST(any_card_passes_a_line_between_shires_when_both_evict) {
    expect_clean_handover();
}

TEST(any_card_reports_a_fault_and_then_works) {
    bool has_firmware = getenv("OUTRIGGER_ET_FIRMWARE");
    expect_caught(ILLEGAL_INSTRUCTION, "runs 0x0000002b, which traps",
                  has_firmware ? "with cause 2" : "failed");
    expect_clean_handover();
    expect_caught(NEGATIVE_RESULT, "returned -7",
                  has_firmware ? "reported KernelLaunch" : "returned -7");
    expect_clean_handover();
}

TEST(any_card_knows_how_much_memory_is_free) {
    load(ET_IMAGES "misuse.elf");
    size_t before, during, after, total;
    uint64_t address = 0;
    transport->memory(card, &before, &total);
    assert_int_equal(transport->alloc(card, before + 1, &address, &last_why), RIG_NO_MEMORY);
    expect_text(last_why.text, "MiB are free");
    expect_ok(transport->alloc(card, 3 << 20, &address, &last_why));
    transport->memory(card, &during, &total);
    transport->free(card, address);
    transport->memory(card, &after, &total);
    assert_in_range(before - during, 3 << 20, (3 << 20) + 4096);
    assert_true(after == before && before < total);
}

TEST(any_card_refuses_what_is_not_an_image_or_not_its_memory) {
    load(ET_IMAGES "misuse.elf");
    char bytes[4096] = "not ELF";
    assert_int_not_equal(transport->download(card, bytes, 0x8100000000, sizeof bytes, NULL),
                         RIG_OK);
    assert_int_not_equal(transport->load(card, bytes, sizeof bytes, NULL), RIG_OK);
}

TEST(any_checker_catches_a_reader_that_does_not_evict) {
    expect_caught(READER_DOES_NOT_EVICT, "through a stale copy in its L1", "Read Hazard");
}

// The vendor's checker misses this if no cache held the line before it was written.
TEST(et_sim_catches_a_writer_that_does_not_evict) {
    expect_caught(WRITER_DOES_NOT_EVICT, "which hart 128 has written and not evicted", "");
}

TEST(any_checker_catches_two_harts_writing_one_line) {
    expect_caught(SHARED_LINE, "which hart 0 has written and not evicted", "Write Hazard");
}

TEST(any_checker_catches_a_missing_tensor_wait) {
    expect_caught(NO_TENSOR_WAIT, "without waiting for their load", "l1_scp");
}

TEST(et_sim_also_catches_strays_errata_and_deadlocks) {
    expect_caught(PAST_THE_BUFFER, "outside every buffer", "");
    expect_caught(PAST_THE_STACK, "outside its own stack", "");
    expect_caught(TOO_FEW_TENSOR_ROWS, "only 4 rows, which silicon gets wrong", "");
    expect_caught(MISSED_BARRIER, "waits for a credit that nobody is left to give", "");
}
