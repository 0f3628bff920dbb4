#include "diagnostics/conformance/samples.h"
#include "support/testing.h"

TEST(a_set_of_ranges_behaves_as_a_set_of_bytes) {
    enum { SIZE = 96 };
    bool has[SIZE] = {false};
    rig_ranges set = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t start = rig_random_below(&seed, SIZE - 12);
        rig_range range = {start, start + 1 + rig_random_below(&seed, 12)}, found;
        size_t first = range.end, n_held = 0;
        for (size_t i = range.end; i-- > range.start; n_held += has[i])
            first = has[i] ? i : first;
        assert_int_equal(rig_ranges_cover(&set, range), n_held == range.end - range.start);
        assert_int_equal(rig_ranges_find(&set, range, &found), n_held > 0);
        if (n_held > 0)
            assert_int_equal(found.start, first);

        bool adds = rig_random_below(&seed, 2);
        assert_true((adds ? rig_ranges_add : rig_ranges_remove)(&set, range));
        memset(has + range.start, adds, range.end - range.start);
    }
    rig_ranges_free(&set);
}
