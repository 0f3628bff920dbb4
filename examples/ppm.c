#include "ppm.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_SIDE = 16384 };

// Reads a number of the header and the one space after it. Gives 0 if there is none.
static int read_number(FILE *file) {
    int c = fgetc(file), number = 0;
    for (bool is_comment = false; c != EOF && (is_comment || c == '#' || isspace(c));
         c = fgetc(file))
        is_comment = (is_comment || c == '#') && c != '\n';
    for (; isdigit(c) && number <= LONGEST_SIDE; c = fgetc(file))
        number = 10 * number + c - '0';
    return isspace(c) && number <= LONGEST_SIDE ? number : 0;
}

static float *read_pixels(FILE *file, size_t count) {
    unsigned char *bytes = count ? malloc(count) : NULL;
    float *pixels = bytes && fread(bytes, count, 1, file) ? malloc(count * sizeof(float)) : NULL;
    for (size_t i = 0; pixels && i < count; i++)
        pixels[i] = (float)bytes[i] / 255;
    free(bytes);
    return pixels;
}

float *ppm_read(const char *path, int *out_width, int *out_height) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    float *pixels = NULL;
    char mark[3];
    if (fgets(mark, sizeof mark, file) && strcmp(mark, "P6") == 0) {
        *out_width = read_number(file);
        *out_height = read_number(file);
        if (read_number(file) == 255)
            pixels = read_pixels(file, (size_t)3 * *out_width * *out_height);
    }
    fclose(file);
    return pixels;
}
