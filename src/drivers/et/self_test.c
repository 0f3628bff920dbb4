// Two dependent products, so that both units, a barrier between shires and an expression all have
// to work. The numbers are small integers, so the answers are exact.
#include "drivers/et/program.h"
#include "ir/shapes.h"

enum { WIDTH = 32, TOKENS = 20 };

typedef struct problem {
    float w[WIDTH][WIDTH], x[TOKENS][WIDTH];
    float y[TOKENS][WIDTH]; // relu(w x)
    float z[WIDTH];         // w times the last row of y
} problem;

static float dot(const float *a, const float *b) {
    float sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += a[i] * b[i];
    return sum;
}

static void pose(problem *p) {
    *p = (problem){0};
    for (int i = 0; i < WIDTH * WIDTH; i++)
        p->w[i / WIDTH][i % WIDTH] = (float)(i * 5 % 13 - 6);
    for (int i = 0; i < TOKENS * WIDTH; i++)
        p->x[i / WIDTH][i % WIDTH] = (float)(i * 3 % 7 - 3);
}

static bool is_solved(const problem *p) {
    for (int n = 0; n < WIDTH; n++) {
        for (int token = 0; token < TOKENS; token++) {
            float product = dot(p->w[n], p->x[token]);
            if (p->y[token][n] != (product > 0 ? product : 0))
                return false;
        }
        if (p->z[n] != dot(p->w[n], p->y[TOKENS - 1]))
            return false;
    }
    return true;
}

static rig_tensor rows_at(rig_et_block *block, size_t offset, int n_rows) {
    rig_tensor x = {
        .type = RIG_TYPE_F32, .shape = {WIDTH, n_rows, 1, 1}, .device = {block, offset}};
    rig_pack_strides(&x);
    return x;
}

static rig_status solve(rig_et_device *device, rig_et_block *block, rig_why *why) {
    rig_tensor w = rows_at(block, offsetof(problem, w), WIDTH);
    rig_tensor x = rows_at(block, offsetof(problem, x), TOKENS);
    rig_tensor y = rows_at(block, offsetof(problem, y), TOKENS);
    rig_tensor last = rows_at(block, offsetof(problem, y[TOKENS - 1]), 1);
    rig_tensor z = rows_at(block, offsetof(problem, z), 1);
    const rig_term relu[] = {{.kind = RIG_TERM_RESULT}, {.kind = RIG_TERM_CALL, .fn = RIG_FN_RELU}};
    rig_node first = {.op = RIG_OP_MATMUL, .name = "the self-test", .src = {&w, &x}};
    rig_node second = first;
    first.result = first.dst = &y;
    first.terms = relu;
    first.n_terms = 2;
    second.src[1] = &last;
    second.result = second.dst = &z;

    rig_et_program program = {0};
    rig_region region = {2, (rig_node *[]){&first, &second}};
    rig_status status = rig_et_program_bind(device, &program, &region, 2, why);
    if (status == RIG_OK)
        status = rig_et_program_run(device, &program, false, why);
    rig_et_program_clear(&program);
    return status;
}

static rig_status try_on(rig_et_device *device, rig_et_block *block, rig_why *why) {
    problem p;
    pose(&p);
    RIG_TRY(rig_et_reserve(device, block, sizeof p, why));
    RIG_TRY(rig_et_write(block, 0, &p, sizeof p, why));
    RIG_TRY(solve(device, block, why));
    RIG_TRY(rig_et_read(block, 0, &p, sizeof p, why));
    return is_solved(&p) ? RIG_OK
                         : rig_fail(why, RIG_DEVICE_ERROR, "%s gave wrong answers in its self-test",
                                    device->properties.name);
}

rig_status rig_et_self_test(rig_et_device *device, rig_why *why) {
    rig_et_block block = {0};
    rig_status status = try_on(device, &block, why);
    rig_et_release(&block);
    return status;
}
