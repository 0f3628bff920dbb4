// The weights and the picture of example-resnet18.
#include "fuzz/fuzz.h"
#include "ppm.h"
#include "safetensors.h"

#include <stdlib.h>
#include <string.h>

static bool take_safetensors(const char *input, size_t size) {
    safetensors file;
    if (!safetensors_read(fuzz_file(input, size), &file))
        return false;
    size_t n_bytes;
    const char *found = safetensors_find(&file, "fc.bias", &n_bytes);
    REQUIRE(!found || (found >= file.data && n_bytes <= file.data_size - (found - file.data)), "");
    safetensors_free(&file);
    return found != NULL;
}

static size_t make_safetensors(uint64_t number, char *out) {
    static const char *const headers[] = {
        "{\"a\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]},"
        "\"fc.bias\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[8,16]}}",
        "{\"fc.bias\": {\"data_offsets\": [0, 16], \"dtype\": \"F32\", \"shape\": [4]}}  "};
    uint64_t size = strlen(headers[number % 2]);
    memset(mempcpy(mempcpy(out, &size, sizeof size), headers[number % 2], size), 1, 16);
    return sizeof size + size + 16;
}

const fuzz_target fuzz_safetensors = {"safetensors", 2000, take_safetensors,
                                      .make_sample = make_safetensors};

static bool take_ppm(const char *input, size_t size) {
    int width, height;
    float *pixels = ppm_read(fuzz_file(input, size), &width, &height);
    if (!pixels)
        return false;
    REQUIRE(width > 0 && height > 0 && (size_t)3 * width * height < size, "");
    for (int i = 0; i < 3 * width * height; i++)
        REQUIRE(pixels[i] >= 0 && pixels[i] <= 1, "");
    free(pixels);
    return true;
}

const fuzz_target fuzz_ppm = {
    "ppm", 2000, take_ppm,
    FUZZ_LIST("P6 2 1 255\nrgbrgb", "P6\n# from an editor\n1 2\n255\nrgbrgb"),
    .words = FUZZ_LIST("P3", "65535", "99999")};
