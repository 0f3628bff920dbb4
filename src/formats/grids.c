// The codebooks of the grid types, which are part of their file formats, and tables of signs.
//
// grids.inc has each point as 16 bits, in which each weight has an equal share, from the bottom up.
// That is the number of its level among the bytes of LEVELS. The compiler spreads them to bytes.
#include "formats/grids.h"

#define LEVEL(bits, width, i)                                                                      \
    ((LEVELS >> 8 * ((bits) >> (width) * (i) & ((1 << (width)) - 1)) & 255) << 8 * (i))
#define FOUR_LEVELS(bits, width, i)                                                                \
    (LEVEL(bits, width, i) | LEVEL(bits, width, (i) + 1) | LEVEL(bits, width, (i) + 2) |           \
     LEVEL(bits, width, (i) + 3))
#define POINT_OF_4(bits) FOUR_LEVELS(bits, 4, 0),
#define POINT_OF_8(bits) FOUR_LEVELS(bits, 2, 0) | FOUR_LEVELS(bits, 2, 4),
#define FOUR_POINTS(a, b, c, d) POINT(a) POINT(b) POINT(c) POINT(d)
#define ROW(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)                                        \
    FOUR_POINTS(0x##a, 0x##b, 0x##c, 0x##d)                                                        \
    FOUR_POINTS(0x##e, 0x##f, 0x##g, 0x##h)                                                        \
    FOUR_POINTS(0x##i, 0x##j, 0x##k, 0x##l) FOUR_POINTS(0x##m, 0x##n, 0x##o, 0x##p)

#include "formats/grids.inc"

// The product puts bit i of the low seven at the bottom of byte i.
#define SIGNS(seven, eighth)                                                                       \
    ((((seven)*0x40810204081ULL & 0x01010101010101ULL) | (uint64_t)(eighth) << 56) * 0xfe |        \
     0x0101010101010101ULL),
#define OF_EIGHT_BITS(n) SIGNS((n)&127, (n) >> 7)
#define OF_SEVEN_BITS(n) SIGNS(n, 0x6996 >> (((n) ^ (n) >> 4) & 15) & 1)
#define TIMES_4(F, n) F(n) F((n) + 1) F((n) + 2) F((n) + 3)
#define TIMES_16(F, n) TIMES_4(F, n) TIMES_4(F, (n) + 4) TIMES_4(F, (n) + 8) TIMES_4(F, (n) + 12)
#define TIMES_64(F, n)                                                                             \
    TIMES_16(F, n) TIMES_16(F, (n) + 16) TIMES_16(F, (n) + 32) TIMES_16(F, (n) + 48)
#define TIMES_128(F, n) TIMES_64(F, n) TIMES_64(F, (n) + 64)

const uint64_t rig_signs_of_8_bits[256] = {TIMES_128(OF_EIGHT_BITS, 0)
                                               TIMES_128(OF_EIGHT_BITS, 128)};
const uint64_t rig_signs_of_7_bits[128] = {TIMES_128(OF_SEVEN_BITS, 0)};
