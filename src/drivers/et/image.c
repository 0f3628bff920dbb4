#include "drivers/et/card.h"

// The build writes the image's bytes, each followed by a comma.
const unsigned char rig_et_image[] = {
#include "et_image.inc"
    0};
const size_t rig_et_image_size = sizeof rig_et_image - 1;
