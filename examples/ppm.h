// Reads a binary PPM picture with 8 bits a colour.
#ifndef EXAMPLES_PPM_H
#define EXAMPLES_PPM_H

// The red, green and blue of each pixel from 0 to 1, for free(). NULL if it is no such picture.
float *ppm_read(const char *path, int *out_width, int *out_height);

#endif
