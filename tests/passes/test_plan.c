#include "diagnostics/conformance/agreement.h"
#include "support/testing.h"

static int slots_for(const char *text) {
    rig_program *program = compiled(device_named("cpu"), text);
    expect_matches_reference(program, RIG_AS_F32);
    return program->plan->slots[RIG_HOST_SPACE].count;
}

#define CHAIN                                                                                      \
    "x = input f32 [32,4]\na = norm x\nb = softmax a\nc = norm b\nd = softmax c\ne = norm d\n"

TEST(a_chain_needs_two_slots_however_long) {
    assert_int_equal(slots_for(CHAIN "y = softmax e\noutput y\n"), 2);
}

TEST(a_value_keeps_its_slot_until_its_last_reader) {
    assert_int_equal(slots_for(CHAIN "y = softmax e then add _ a\noutput y\n"), 3);
}
