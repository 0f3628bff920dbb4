#include "diagnostics/verify/verifier.h"

#include "diagnostics/conformance/capture.h"
#include "os/witness.h"
#include "os/writing.h"
#include "util/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct rig_verifier {
    rig_watcher watcher; // first, so that its callback can find the whole
    rig_session *session;
    rig_capture capture;
};

// Only the first wrong result is reported, since later ones are computed from it.
static atomic_bool has_stopped;

static void save(const rig_capture *capture, const rig_device *device) {
    char path[64];
    snprintf(path, sizeof path, "outrigger-%ld.case", (long)getpid());
    rig_why why;
    if (rig_write_file(path, capture->text, capture->size, &why) == RIG_OK)
        rig_log("saved with its inputs; to replay it: outrigger check --device D %s (where D is "
                "%s's name or path)",
                path, device->name);
    else
        rig_log("%s", why.text);
}

// The plain tensor that one of the region's copies converts `tensor` from or to, or else itself.
static rig_tensor *plain_form(const rig_region *region, rig_tensor *tensor) {
    for (int i = 0; i < region->n_nodes && tensor && tensor->layout; i++) {
        const rig_node *copy = region->nodes[i];
        if (rig_is_conversion(copy) && (copy->dst == tensor || copy->src[0] == tensor))
            return copy->dst == tensor ? copy->src[0] : copy->dst;
    }
    return tensor;
}

// A packed node, with the copies around it, must do what the same node does in the plain layout.
static rig_status capture_step(rig_verifier *self, rig_device *device, const rig_region *region,
                               rig_why *why) {
    rig_capture_free(&self->capture);
    if (!rig_is_conversion(region->nodes[0]))
        return rig_capture_region(&self->capture, device, region, why);
    rig_node *const *packed = region->nodes;
    while (rig_is_conversion(*packed))
        packed++;
    rig_node plain = **packed, *only = &plain;
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        plain.src[i] = plain_form(region, plain.src[i]);
    for (int i = 0; i < plain.n_args; i++)
        plain.arg[i] = plain_form(region, plain.arg[i]);
    plain.dst = plain_form(region, plain.dst);
    return rig_capture_region(&self->capture, device, &(rig_region){1, &only}, why);
}

static void see(rig_watcher *watcher, rig_moment moment, const rig_step *step, int n_done) {
    (void)n_done;
    rig_verifier *self = (rig_verifier *)watcher;
    rig_device *device = self->session->target.devices[RIG_ON_DEVICE];
    if (has_stopped || step->place != RIG_ON_DEVICE || step->work.n_kernels == 0 ||
        (moment != RIG_BEFORE_RUN && moment != RIG_AFTER_RUN))
        return;
    rig_why why;
    rig_status status;
    rig_counter *verified = rig_counter_named(RIG_COUNT_OTHER, "regions_verified");
    if (moment == RIG_BEFORE_RUN) {
        status = capture_step(self, device, &step->region, &why);
    } else {
        rig_mute_counters(true);
        status = rig_capture_verify(&self->capture, device, self->session->context.n_threads, &why);
        rig_mute_counters(false);
        if (status == RIG_OK && verified->value++ == 0)
            rig_tell_witness(RIG_MARK_VERIFIED, "");
    }
    if (status == RIG_OK || atomic_exchange(&has_stopped, true))
        return;
    bool has_diverged = moment == RIG_AFTER_RUN && status == RIG_DEVICE_ERROR;
    rig_log("%s %s after %" PRIu64 " good regions: %s", device->name,
            has_diverged ? "diverges" : "cannot be verified", verified->value, why.text);
    if (has_diverged)
        save(&self->capture, device);
    rig_tell_witness(RIG_MARK_DIVERGED, "");
}

rig_status rig_verifier_new(rig_session *session, rig_verifier **out_verifier, rig_why *why) {
    rig_verifier *self = *out_verifier = malloc(sizeof *self);
    if (!self)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to verify a device");
    *self = (rig_verifier){.watcher = {see, session->watchers}, .session = session};
    session->watchers = &self->watcher;
    return RIG_OK;
}

void rig_verifier_free(rig_verifier *verifier) {
    if (verifier)
        rig_capture_free(&verifier->capture);
    free(verifier);
}
