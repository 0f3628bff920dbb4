// Says why a host keeps work on its own backends, from how it was started.
#include "frontends/ggml/plugin.h"
#include "os/process.h"
#include "os/witness.h"
#include "util/text.h"
#include "util/util.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef enum kind { PLAIN, LAYERS, DEVICES } kind;

// llama.cpp's and whisper.cpp's.
static const struct {
    kind kind;
    const char *variable, *flags[3];
} options[] = {
    {LAYERS, "LLAMA_ARG_N_GPU_LAYERS", {"-ngl", "--gpu-layers", "--n-gpu-layers"}},
    {LAYERS, NULL, {"-ngld", "--gpu-layers-draft", "--n-gpu-layers-draft"}},
    {DEVICES, "LLAMA_ARG_DEVICE", {"-dev", "--device"}},
    {DEVICES, NULL, {"-devd", "--device-draft"}},
    {PLAIN, "LLAMA_ARG_OVERRIDE_TENSOR", {"-ot", "--override-tensor"}},
    {PLAIN, "LLAMA_ARG_N_CPU_MOE", {"-ncmoe", "--n-cpu-moe"}},
    {PLAIN, "LLAMA_ARG_CPU_MOE", {"-cmoe", "--cpu-moe"}},
    {PLAIN, NULL, {"--no-mmproj-offload"}},
    {PLAIN, NULL, {"-ng", "--no-gpu"}},
};

static bool withholds(kind of, const char *value) {
    if (of == LAYERS)
        return *value >= '0' && *value <= '9' && strtol(value, NULL, 10) < 99;
    return of != DEVICES || strncmp(value, "RIG", 3) != 0 || strchr(value, ',');
}

static void list_options(rig_text *list) {
    for (size_t i = 0; i < RIG_COUNT_OF(options); i++) {
        const char *set = options[i].variable ? getenv(options[i].variable) : NULL;
        char value[48];
        const char *flag = NULL;
        for (int f = 0; f < 3 && options[i].flags[f] && !flag; f++)
            flag = rig_was_given(options[i].flags[f], value, sizeof value) ? options[i].flags[f]
                                                                           : NULL;
        const char *joint = list->length ? " and " : "";
        if (flag && options[i].kind == PLAIN)
            rig_text_add(list, "%s%s", joint, flag);
        else if (flag && withholds(options[i].kind, value))
            rig_text_add(list, "%s%s %s", joint, flag, value);
        else if (!flag && set && withholds(options[i].kind, set))
            rig_text_add(list, "%s%s=%.48s", joint, options[i].variable, set);
    }
}

void rig_tell_why_kept(const char *device) {
    static atomic_bool has_told;
    if (atomic_exchange(&has_told, true))
        return;
    rig_text list = {0};
    list_options(&list);
    char *given = rig_text_finish(&list);
    rig_why why;
    if (given && *given && rig_parent_is("ollama"))
        rig_say(&why, "Ollama passed %.160s, and %s got the work; leave num_gpu unset", given,
                device);
    else if (given && *given)
        rig_say(&why,
                "the program was given %.160s, and its %s backend got the work; leave that out",
                given, device);
    else if (rig_fit_has_placed_layers())
        rig_say(&why,
                "llama.cpp's --fit found too little free memory on the device, and its %s backend "
                "got the rest; use a smaller model, -c or --fit-target",
                device);
    else
        rig_say(&why,
                "the program put those weights on its %s backend; have it offload every layer, as "
                "%s does",
                device,
                dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? "llama-cpp-python's n_gpu_layers=-1"
                                                        : "llama.cpp's -ngl 999");
    rig_tell_witness(RIG_MARK_KEPT, why.text);
    free(given);
}
