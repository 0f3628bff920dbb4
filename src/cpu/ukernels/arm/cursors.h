// Loads and stores that step over the bytes that they move, so that no instruction goes on
// addresses. Compilers seldom find these forms, or pair loads of vectors, by themselves.
//
// They keep their order among themselves, but the compiler does not know that they touch memory, so
// a function must not reach bytes that change both through these and in plain C.
//
// Operands are plain local variables, because a struct that an asm names is kept in memory.
#ifndef RIG_CPU_UKERNELS_ARM_CURSORS_H
#define RIG_CPU_UKERNELS_ARM_CURSORS_H

#include "cpu/ukernels/arm/vectors.h"

INLINE vb_pair take_pair(const char **cursor) {
    const char *at = *cursor;
    vb first, second;
    __asm__ volatile("ldp %q0, %q1, [%2], 32" : "=w"(first), "=w"(second), "+r"(at));
    *cursor = at;
    return (vb_pair){{first, second}};
}

// This stays where it is written, and loads again however often it is asked. A core that issues in
// order is slowed both by pairs and by stepping, so the kernels' inner loops have only these.
INLINE vb peek_vector(const void *base, int64_t offset) {
    vb bytes;
    __asm__ volatile("ldr %q0, [%1, %c2]" : "=w"(bytes) : "r"(base), "i"(offset));
    return bytes;
}

INLINE vb_pair peek_pair(const void *base, int64_t offset) {
    vb first = peek_vector(base, offset);
    return (vb_pair){{first, peek_vector(base, offset + (int64_t)sizeof first)}};
}

// Runs `text` with four cursors as %0 to %3. Unless their registers are named, GCC keeps moving
// them.
#define WITH_FOUR_CURSORS(cursors, text, ...)                                                      \
    register const char *at0 __asm__("x9") = (cursors)[0], *at1 __asm__("x10") = (cursors)[1];     \
    register const char *at2 __asm__("x11") = (cursors)[2], *at3 __asm__("x12") = (cursors)[3];    \
    __asm__ volatile(text : "+r"(at0), "+r"(at1), "+r"(at2), "+r"(at3), __VA_ARGS__);              \
    (cursors)[0] = at0, (cursors)[1] = at1, (cursors)[2] = at2, (cursors)[3] = at3

#define DEFINE_TAKE_LANES(name, letter, size, second, third, fourth)                               \
    INLINE vu name(const char *cursors[QUAD]) {                                                    \
        vu lanes;                                                                                  \
        WITH_FOUR_CURSORS(cursors,                                                                 \
                          "ldr %" letter "4, [%0], " #size "\n"                                    \
                          "ld1 {%4." letter "}[" #second "], [%1], " #size "\n"                    \
                          "ld1 {%4." letter "}[" #third "], [%2], " #size "\n"                     \
                          "ld1 {%4." letter "}[" #fourth "], [%3], " #size,                        \
                          "=w"(lanes));                                                            \
        return lanes;                                                                              \
    }

// These take one field from each cursor, into a lane of its own. Halves lie side by side.
DEFINE_TAKE_LANES(take_byte_lanes, "b", 1, 4, 8, 12)
DEFINE_TAKE_LANES(take_half_lanes, "h", 2, 1, 2, 3)
DEFINE_TAKE_LANES(take_word_lanes, "s", 4, 1, 2, 3)

#define DEFINE_TAKE_FOUR(name, letter, size)                                                       \
    INLINE void name(const char *cursors[QUAD], vub out[QUAD]) {                                   \
        vub a, b, c, d;                                                                            \
        WITH_FOUR_CURSORS(cursors,                                                                 \
                          "ldr %" letter "4, [%0], " #size "\n"                                    \
                          "ldr %" letter "5, [%1], " #size "\n"                                    \
                          "ldr %" letter "6, [%2], " #size "\n"                                    \
                          "ldr %" letter "7, [%3], " #size,                                        \
                          "=w"(a), "=w"(b), "=w"(c), "=w"(d));                                     \
        out[0] = a, out[1] = b, out[2] = c, out[3] = d;                                            \
    }

// And these into a vector of its own.
DEFINE_TAKE_FOUR(take_four_words, "s", 4)
DEFINE_TAKE_FOUR(take_four_vectors, "q", 16)

INLINE void take_four_pairs(const char *cursors[QUAD], vb_pair out[QUAD]) {
    vb a, b, c, d, e, f, g, h;
    WITH_FOUR_CURSORS(cursors,
                      "ldp %q4, %q5, [%0], 32\n"
                      "ldp %q6, %q7, [%1], 32\n"
                      "ldp %q8, %q9, [%2], 32\n"
                      "ldp %q10, %q11, [%3], 32",
                      "=w"(a), "=w"(b), "=w"(c), "=w"(d), "=w"(e), "=w"(f), "=w"(g), "=w"(h));
    out[0] = (vb_pair){{a, b}}, out[1] = (vb_pair){{c, d}};
    out[2] = (vb_pair){{e, f}}, out[3] = (vb_pair){{g, h}};
}

INLINE void put_vector(char **cursor, vb bytes) {
    char *at = *cursor;
    __asm__ volatile("str %q1, [%0], 16" : "+r"(at) : "w"(bytes));
    *cursor = at;
}

INLINE void put_pair(char **cursor, vb first, vb second) {
    char *at = *cursor;
    __asm__ volatile("stp %q1, %q2, [%0], 32" : "+r"(at) : "w"(first), "w"(second));
    *cursor = at;
}

// Stores one half of four rows, a lane from each in turn. The instruction needs consecutive
// registers, and naming them lets the compiler make each vector in place rather than move it there.
#define PUT_INTERLEAVED(cursor, lanes, rows, side, a, b, c, d)                                     \
    do {                                                                                           \
        char *at = *(cursor);                                                                      \
        register vb first __asm__(#a) = (rows)[0].half[side];                                      \
        register vb second __asm__(#b) = (rows)[1].half[side];                                     \
        register vb third __asm__(#c) = (rows)[2].half[side];                                      \
        register vb fourth __asm__(#d) = (rows)[3].half[side];                                     \
        __asm__ volatile("st4 {" #a "." lanes "-" #d "." lanes "}, [%0], 64"                       \
                         : "+r"(at)                                                                \
                         : "w"(first), "w"(second), "w"(third), "w"(fourth));                      \
        *(cursor) = at;                                                                            \
    } while (0)

#endif
