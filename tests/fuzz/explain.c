// The record that `outrigger explain` reads, and the questions that it is asked about one.
#include "diagnostics/explain/views.h"
#include "diagnostics/explain/what_if.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { GPU, CPU, BOTH = 3, N_NODES = 4, WEIGHT = N_NODES, INPUT, N_TENSORS };

static rig_seen_tensor tensor(const char *name, const char *op, int first, int second, int placed) {
    rig_seen_tensor t = {.type = "f32", .shape = {64, 2, 1, 1}, .size = 512, .placed = placed};
    snprintf(t.name, sizeof t.name, "%s", name);
    snprintf(t.op, sizeof t.op, "%s", op);
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        t.src[i] = i == 0 ? first : i == 1 ? second : RIG_NONE;
    t.base = t.buffer_type = t.pinned = RIG_NONE;
    t.is_leaf = t.is_skipped = first == RIG_NONE;
    t.supporters = BOTH;
    return t;
}

static char *add_chunk(char *out, rig_chunk_kind kind, uint64_t graph, const void *bytes,
                       size_t size) {
    rig_chunk chunk;
    memset(&chunk, 0, sizeof chunk);
    chunk.kind = kind;
    chunk.size = size;
    chunk.graph = graph;
    return mempcpy(mempcpy(out, &chunk, sizeof chunk), bytes, size);
}

// A GPU runs a matmul and a sum as one kernel, and leaves a norm to the CPU.
static size_t make_record(uint64_t key, char *out) {
    static struct {
        rig_seen_graph graph;
        rig_seen_tensor tensors[N_TENSORS];
    } seen = {.graph = {2,
                        2,
                        N_NODES,
                        N_TENSORS,
                        2,
                        true,
                        {{"RIG0", GPU, true}, {"CPU", CPU, false}},
                        {{"RIG0", 1 << GPU, false}, {"CPU", 1 << CPU, true}}}};
    rig_seen_tensor *t = seen.tensors;
    t[0] = tensor("Qcur-0", "MUL_MAT", WEIGHT, INPUT, GPU);
    t[1] = tensor("node_1", "ADD", 0, INPUT, GPU);
    t[2] = tensor(" (view)", "VIEW", 1, RIG_NONE, GPU);
    t[3] = tensor("norm-0", "RMS_NORM", 2, RIG_NONE, CPU);
    t[WEIGHT] = tensor("blk.0.attn_q.weight", "NONE", RIG_NONE, RIG_NONE, GPU);
    t[INPUT] = tensor("embd", "NONE", RIG_NONE, RIG_NONE, CPU);
    t[2].is_view = t[WEIGHT].is_weight = t[INPUT].is_input = true;
    t[2].base = 1;
    t[2].copied_to = t[3].supporters = 1 << CPU;
    t[INPUT].copied_to = 1 << GPU;
    t[WEIGHT].buffer_type = GPU;
    if (key % 4 == 3) // the observer leaves out a tensor for which it has no room
        t[0].src[0] = RIG_NONE;

    static const struct {
        rig_seen_plan plan;
        rig_seen_kernel kernel;
        rig_seen_cover covers[2];
    } kernels = {{0,
                  1,
                  2,
                  {"card", false, 1e-9},
                  {.now = {2, 512, 1, 3},
                   .speed_up = 2,
                   .n_gaps = 1,
                   .is_made = true,
                   .gaps = {{"matmul", "it only adds", 1, {1, 256, 1, 2}, {1, 256, 1, 2}}}}},
                 {"matmul", "cpu", "it only adds", .operations = 9, .is_quoted = true},
                 {{0, 0, "it only adds", false, true}, {1, 0, "about 2 us here", true, true}}};
    static const rig_event events[] = {{RIG_EVENT_RUN, .start = 1, .seconds = 9},
                                       {RIG_EVENT_SPLIT, .start = 1, .seconds = 5},
                                       {RIG_EVENT_PREPARE, .start = 1, .seconds = 1},
                                       {RIG_EVENT_COPY, 0, 0, 1, 2, 1, 512, .n_copies = 1},
                                       {RIG_EVENT_KERNELS, 0, 0, 1, 3, .seconds = 2},
                                       {RIG_EVENT_SPLIT, 3, .start = 7, .seconds = 2}};
    char *end = add_chunk(out, RIG_CHUNK_GRAPH, key, &seen, sizeof seen);
    if (key % 2 == 0)
        end = add_chunk(end, RIG_CHUNK_KERNELS, key, &kernels, sizeof kernels);
    return add_chunk(end, RIG_CHUNK_RUN, key, events, sizeof events) - out;
}

// The same record, changed to hold any number at all, must still give valid JSON.
static void write_views(const rig_question *question, const char *node) {
    rig_text text = {0};
    rig_write_json(&text, question);
    rig_write_trace(&text, question);
    REQUIRE(!text.failed, "");
    // Outside strings, only inf has an i and only nan an "na".
    bool is_in_string = false; // quotes within one are written as \u0022
    for (const char *c = text.chars; *c; c++) {
        is_in_string ^= *c == '"';
        REQUIRE(is_in_string || !(*c == 'i' || (c[0] == 'n' && c[1] == 'a')), c);
    }
    rig_write_summary(&text, question);
    rig_write_story(&text, question, node, NULL);
    if (question->changes)
        rig_write_what_if(&text, question);
    REQUIRE(!text.failed, "");
    free(rig_text_finish(&text));
}

static bool take_record(const char *record, size_t size) {
    rig_observation observation = {0};
    REQUIRE(rig_observation_read(&observation, record, size), "");
    rig_question question = {&observation, .changes = "+RMS_NORM,-MUL_MAT," RIG_HOST_BUFFERS};
    for (int i = 0; observation.n_graphs > 0 && i < 2; i++)
        write_views(&question, i ? "Qcur-0" : "norm-0");
    rig_arena_free(&observation.arena);
    return observation.n_graphs > 0 && !observation.is_damaged;
}

const fuzz_target fuzz_record = {"record", 1500, take_record, .make_sample = make_record};

// The input serves as --what-if, --node and --backend.
static bool take_question(const char *words, size_t size) {
    (void)size;
    _Alignas(rig_chunk) char record[FUZZ_ROOM];
    rig_observation observation = {0};
    REQUIRE(rig_observation_read(&observation, record, make_record(0, record)), "");
    rig_why why = {""};
    bool is_accepted = rig_check_changes(words, &why) == RIG_OK &&
                       rig_check_changed_ops(words, &observation, &why) == RIG_OK;
    REQUIRE(is_accepted || *why.text, "");
    write_views(&(rig_question){&observation, size % 2 ? words : NULL,
                                .changes = is_accepted ? words : NULL},
                words);
    rig_arena_free(&observation.arena);
    return is_accepted;
}

const fuzz_target fuzz_question = {"question", 1000, take_question,
                                   FUZZ_LIST("+RMS_NORM,+matmul:q6_k,-silu",
                                             " -mul_mat , +MUL_MAT,",
                                             RIG_HOST_BUFFERS "," RIG_NO_PINS ",-ADD"),
                                   .words = FUZZ_LIST("+", "VIEW", "cpu", "Qcur-0", "norm")};
