#include "os/cpu_features.h"

#include <string.h>

typedef struct feature {
    const char *name;
    bool is_there;
} feature;

#if defined(__x86_64__)
#include <cpuid.h>

// Compilers before GCC 11 have no names for these two.
static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}

static bool has_avx_vnni(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && eax >= 1 &&
           __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & 1U << 4;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

static bool has_feature(const char *name, size_t length) {
    const feature features[] = {
#if defined(__x86_64__)
        {"avx2", __builtin_cpu_supports("avx2")},
        {"fma", __builtin_cpu_supports("fma")},
        {"f16c", has_f16c()},
        {"avx_vnni", has_avx_vnni()},
        {"avx512vl", __builtin_cpu_supports("avx512vl")},
        {"avx512bw", __builtin_cpu_supports("avx512bw")},
        {"avx512_vnni", __builtin_cpu_supports("avx512vnni")},
#elif defined(__aarch64__)
        {"asimddp", getauxval(AT_HWCAP) & HWCAP_ASIMDDP},
        {"i8mm", getauxval(AT_HWCAP2) & 1UL << 13}, // older headers have no name for it
#endif
        {NULL, false}
    };
    const feature *each = features;
    while (each->name && (strlen(each->name) != length || memcmp(each->name, name, length) != 0))
        each++;
    return each->is_there;
}

bool rig_cpu_has(const char *features) {
    for (size_t length; (length = strcspn(features, " ")) > 0;) {
        if (!has_feature(features, length))
            return false;
        features += length + (features[length] == ' ');
    }
    return true;
}
