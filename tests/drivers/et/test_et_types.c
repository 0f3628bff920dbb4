// Every type of weight and of cache on et-sim, whose cache checker watches every run.
#include "diagnostics/conformance/samples.h"
#include "drivers/et/simulator.h"
#include "formats/f8_e4m3.h"
#include "formats/formats.h"
#include "ir/cases.h"
#include "util/util.h"

static const rig_type caches[] = {RIG_TYPE_Q8_0, RIG_TYPE_Q4_0,   RIG_TYPE_Q4_1,   RIG_TYPE_Q5_0,
                                  RIG_TYPE_Q5_1, RIG_TYPE_IQ4_NL, RIG_TYPE_F8_E4M3};

// Puts the type's name for each #.
static const char *of_type(rig_type type, const char *pattern) {
    static char text[2048];
    size_t length = 0;
    for (const char *at = pattern; *at; at++) {
        if (*at == '#')
            length += snprintf(text + length, sizeof text - length, "%s", rig_formats[type]->name);
        else
            text[length++] = *at;
    }
    text[length] = 0;
    return text;
}

// ---- Weights ----------------------------------------------------------------------------------

TEST(any_card_packs_every_type_exactly_within_a_quarter_more_than_its_file) {
    rig_device *device = simulator("1");
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        if (rig_is_integer(type) || type == RIG_TYPE_BF16) // which is used where it lies
            continue;
        rig_program *program = run_whole(
            device,
            of_type(type, "w = const # [512,32,2]\none = input f32 [512,1,2]\n"
                          "many = input f32 [512,3,2]\nids = input i32 [3,2]\n"
                          "a = matmul w one\nb = matmul w many\nc = matmul_id w many ids\n"
                          "output a\noutput b\noutput c\n"),
            1e-11);
        const rig_et_block *packed = present(node_named(program, "a")->packed);
        double ratio = (double)packed->size / (double)(rig_row_size(type, 512) * 32 * 2);
        print_message("%s: %.3f times its size\n", rig_formats[type]->name, ratio);
        assert_true(ratio >= 1 && ratio <= 1.25);
    }
}

TEST(any_card_gathers_from_every_type_exactly) {
    rig_device *device = simulator("1");
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++)
        if (!rig_is_integer(type))
            run_whole(device,
                      of_type(type, "t = const # [768,5]\nids = input i32 [3]\n"
                                    "y = gather t ids as f32\noutput y\n"),
                      0);
}

// ---- Caches -----------------------------------------------------------------------------------

enum { BLOCK = 32, N_BLOCKS = 512, COUNT = BLOCK * N_BLOCKS };

// Blocks of many sizes, with ties, outliers, zeros, and values that are not finite.
static void fill_with_hard_values(float *values) {
    uint64_t seed = 1;
    for (int64_t block = 0; block < N_BLOCKS; block++) {
        float *x = values + block * BLOCK, size = ldexpf(1, (int)(block % 41) - 24);
        for (int i = 0; i < BLOCK; i++) {
            float value = rig_random_float(&seed);
            x[i] = size * (block % 3 ? value : roundf(16 * value) / 16);
        }
        float specials[] = {0, 50 * size, -50 * size, INFINITY, -INFINITY, NAN};
        if (block % 13 < (int64_t)RIG_COUNT_OF(specials))
            x[rig_random_below(&seed, BLOCK)] = specials[block % 13];
        for (int i = 0; i < BLOCK && block % 50 < 2; i++)
            x[i] = block % 50 ? size : 0;
    }
}

TEST(any_card_rounds_a_cache_as_the_host_does) {
    static float values[COUNT], ours[COUNT], wanted[COUNT];
    static char blocks[2 * COUNT];
    fill_with_hard_values(values);
    rig_device *device = simulator("1");
    for (size_t t = 0; t < RIG_COUNT_OF(caches); t++) {
        rig_program *program = compiled(
            device, of_type(caches[t], "x = input f32 [16384]\ny = copy x as #\noutput y\n"));
        expect_ok(rig_program_write(program, "x", values, sizeof values, &last_why));
        assert_int_equal(count_in_a_run(program, "et_launches"), 1);
        expect_ok(
            rig_program_read(program, "y", blocks, rig_row_size(caches[t], COUNT), &last_why));
        rig_dequantize(caches[t], blocks, ours, COUNT);
        rig_quantize(caches[t], values, blocks, COUNT);
        rig_dequantize(caches[t], blocks, wanted, COUNT);
        for (int i = 0; i < COUNT; i++)
            if (isnan(wanted[i]) ? !isnan(ours[i]) : ours[i] != wanted[i])
                fail_msg("%s: element %d, %a, became %a and not %a", rig_formats[caches[t]]->name,
                         i, values[i], ours[i], wanted[i]);
    }
}

// The caches are written, read, shifted in place and read again. Their rows share lines.
TEST(any_card_fills_reads_and_shifts_every_cache_in_one_launch) {
    static const char pattern[] =
        "keys = state # [128,70]\nvalues = state # [192,70]\n"
        "x = input f32 [64,2,%d]\nv = input f32 [192,%d]\nq = input f32 [64,%d,4]\n"
        "cells = input i64 [%d]\nat = input i32 [%d]\nshifts = input i32 [70]\n"
        "r = rope x at dims=64 ratio=0.5\nflat = reshape r [128,%d]\n"
        "new_keys = copy flat into keys rows cells\nnew_values = copy v into values rows cells\n"
        "heads = reshape keys [64,2,70]\nk = permute heads [0,2,1]\n"
        "value_heads = reshape values [96,2,70]\nw = permute value_heads [0,2,1]\n"
        "a = attention q k w scale=0.1\n"
        "wide = copy heads as f32\nturned = rope wide shifts dims=64 ratio=0.5\n"
        "shifted = copy turned into heads\ndoubled = copy values then mul _ 2 into values\n"
        "b = attention q k w scale=0.1\noutput a\noutput b\n";
    rig_device *device = simulator("0x15");
    for (size_t t = 0; t < RIG_COUNT_OF(caches); t++) {
        for (int n = 1; n < 20; n += 17) {
            char text[sizeof pattern];
            snprintf(text, sizeof text, pattern, n, n, n, n, n, n);
            uint64_t before = counter("et_launches");
            run_whole(device, of_type(caches[t], text), RIG_AS_INT8);
            assert_int_equal(counter("et_launches") - before, 1);
        }
    }
}

TEST(any_card_attends_to_every_cache_without_rounding) {
    rig_device *device = simulator("1");
    for (size_t t = 0; t < RIG_COUNT_OF(caches); t++)
        run_whole(device,
                  of_type(caches[t], "k = state # [96,37]\nv = state # [64,37]\n"
                                     "one = input f32 [96,1,2]\nmany = input f32 [96,5]\n"
                                     "a = attention one k v scale=0.1\n"
                                     "b = attention many k v scale=0.1\noutput a\noutput b\n"),
                  1e-11);
}

// With every bit set, a cell's scale is a NaN.
TEST(any_card_ignores_what_a_hidden_cell_of_a_quantised_cache_holds) {
    enum { WIDTH = 32, N_CELLS = 3, N_QUERIES = 2 };
    static const float mask[N_QUERIES][N_CELLS] = {{-INFINITY, 0, -INFINITY},
                                                   {-INFINITY, 0, -INFINITY}};
    float row[WIDTH], y[1 + N_QUERIES][WIDTH];
    char cache[N_CELLS * 2 * WIDTH];
    rig_device *device = simulator("1");
    for (size_t t = 0; t < RIG_COUNT_OF(caches); t++) {
        rig_program *program = compiled(
            device, of_type(caches[t], "k = state # [32,3]\nmask = input f32 [3,2]\n"
                                       "q = input f32 [32,2]\none = view q f32 [32]\n"
                                       "a = attention one k k mask\nb = attention q k k mask\n"
                                       "output a\noutput b\n"));
        size_t size = rig_row_size(caches[t], WIDTH);
        for (int i = 0; i < WIDTH; i++)
            row[i] = y[0][i] = y[1][i] = (float)(i - 10) / 8;
        memset(cache, 0xff, sizeof cache);
        rig_quantize(caches[t], row, cache + size, WIDTH);
        rig_dequantize(caches[t], cache + size, row, WIDTH);
        expect_ok(rig_program_write(program, "k", cache, N_CELLS * size, &last_why));
        expect_ok(rig_program_write(program, "mask", mask, sizeof mask, &last_why));
        expect_ok(rig_program_write(program, "q", y, N_QUERIES * sizeof *y, &last_why));
        assert_int_equal(count_in_a_run(program, "et_launches"), 1);
        expect_ok(rig_program_read(program, "a", y, sizeof *y, &last_why));
        expect_ok(rig_program_read(program, "b", y + 1, N_QUERIES * sizeof *y, &last_why));
        for (int i = 0; i < (1 + N_QUERIES) * WIDTH; i++)
            assert_true(y[i / WIDTH][i % WIDTH] == row[i % WIDTH]);
    }
}

// ---- Single bytes -----------------------------------------------------------------------------

TEST(any_card_stores_bytes_at_odd_addresses_and_leaves_their_neighbours) {
    run_whole(simulator("5"),
              "x = input f32 [37,90]\nall = state f8_e4m3 [41,180]\n"
              "along = view all f8_e4m3 [37,90] strides=[1,41] offset=3\n"
              "across = view all f8_e4m3 [37,90] strides=[91,1] offset=3701\n"
              "a = copy x into along\nb = copy x into across\ny = copy all as f32\n"
              "blocks = input mxfp4 [96,5]\nat = input i32 [7]\nz = gather blocks at as mxfp4\n"
              "output y\noutput z\n",
              0);
}

TEST(every_f8_survives_being_widened_and_narrowed) {
    enum { N_CODES = 256 };
    uint8_t codes[N_CODES], narrowed[N_CODES];
    float widened[N_CODES], between[N_CODES];
    rig_program *program = compiled(
        simulator("1"), "h = input f8_e4m3 [256]\nf = input f32 [256]\nwide = copy h as f32\n"
                        "narrow = copy f as f8_e4m3\noutput wide\noutput narrow\n");
    for (int i = 0; i < N_CODES; i++) {
        codes[i] = (uint8_t)i;
        between[i] = (rig_from_e4m3(i) + rig_from_e4m3(i + 1)) / 2;
    }
    expect_ok(rig_program_write(program, "h", codes, sizeof codes, &last_why));
    expect_ok(rig_program_write(program, "f", between, sizeof between, &last_why));
    assert_int_equal(count_in_a_run(program, "et_commands"), 2);
    expect_ok(rig_program_read(program, "wide", widened, sizeof widened, &last_why));
    expect_ok(rig_program_read(program, "narrow", narrowed, sizeof narrowed, &last_why));
    for (int i = 0; i < N_CODES; i++) {
        float wanted = rig_from_e4m3(i);
        assert_true(isnan(wanted) ? isnan(widened[i])
                                  : rig_float_bits(wanted) == rig_float_bits(widened[i]));
        assert_int_equal(narrowed[i], rig_to_e4m3(between[i]));
    }
}
