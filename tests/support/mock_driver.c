#include "support/mock_driver.h"

#include "drivers/drivers.h"

static mock_habits mock;

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    RIG_TRY(rig_ref_driver.open(services, index, out_device, info, why));
    info->launch_seconds = mock.launch_seconds;
    info->seconds_per_byte = mock.seconds_per_byte;
    info->decomposes_norms = info->decomposes_softmaxes = mock.decomposes;
    info->pass_edits = mock.pass_edits;
    return RIG_OK;
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    return !mock.accept || mock.accept(node, offer, why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    if (mock.fails_to_run)
        return rig_fail(why, RIG_DEVICE_ERROR, "the card is on fire");
    for (int i = 0; i < region->n_nodes; i++)
        if (!mock.skips || !mock.skips(region->nodes[i]))
            RIG_TRY(rig_ref_driver.run(device, &(rig_region){1, region->nodes + i}, program,
                                       context, why));
    return RIG_OK;
}

const rig_driver *mock_driver(mock_habits habits) {
    static rig_driver driver;
    mock = habits;
    driver = rig_ref_driver;
    driver.name = "mock";
    driver.open = open_device;
    driver.accept = accept;
    driver.run = run;
    return &driver;
}
