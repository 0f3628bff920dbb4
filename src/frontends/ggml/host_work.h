// Counts, for the report, the work that the host's scheduler gives to its own backends.
#ifndef RIG_FRONTENDS_GGML_HOST_WORK_H
#define RIG_FRONTENDS_GGML_HOST_WORK_H

// Covers the backends that the host starts from now on, on the devices that it has now.
void rig_watch_host_work(void);

// Called as one of our backends starts. A context lists its backends by priority, so the host's
// that this thread starts next, up to its CPU backend, are in the same context.
void rig_note_own_backend(void);

#endif
