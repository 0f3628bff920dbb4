// Anything that is not in the table is illegal, whether or not the chip has it.
#include "instruction.h"

#include <stdbool.h>
#include <stddef.h>

// Where the immediate is.
typedef enum form { R, I, S, B, U, J, SHIFT, CSR, ROUNDING, BYTE } form;

typedef struct encoding {
    uint32_t mask, match;
    operation op;
    form form;
    level level;
    int size;
} encoding;

#define FIELDS(opcode, funct3, funct7, rs2)                                                        \
    ((opcode) | (funct3) << 12 | (uint32_t)(funct7) << 25 | (rs2) << 20)
#define BY_OPCODE(opcode) 0x7fU, (opcode)
#define BY_FUNCT3(opcode, funct3) 0x707fU, FIELDS(opcode, funct3, 0, 0)
#define BY_FUNCT6(opcode, funct3, funct7) 0xfc00707fU, FIELDS(opcode, funct3, funct7, 0)
#define BY_FUNCT7(opcode, funct3, funct7) 0xfe00707fU, FIELDS(opcode, funct3, funct7, 0)
#define BY_RS2(opcode, funct3, funct7, rs2) 0xfff0707fU, FIELDS(opcode, funct3, funct7, rs2)
#define FUSED(funct2) 0x0600707fU, FIELDS(0x5b, 0, funct2, 0)
#define ANY_ROUNDING(funct7, rs2) 0xfff0007fU, FIELDS(0x7b, 0, funct7, rs2)
#define ANY_BYTE(funct7) 0xfe00007fU, FIELDS(0x7b, 0, funct7, 0)
#define TO_M0(funct3, funct7) 0xfe007fffU, FIELDS(0x7b, funct3, funct7, 0)

// Float arithmetic is known only with its rounding mode set to nearest.
// clang-format off
static const encoding encodings[] = {
    {BY_OPCODE(0x37), LUI, U},        {BY_OPCODE(0x17), AUIPC, U},
    {BY_OPCODE(0x6f), JAL, J},        {BY_FUNCT3(0x67, 0), JALR, I},
    {BY_FUNCT3(0x63, 0), BEQ, B},     {BY_FUNCT3(0x63, 1), BNE, B},
    {BY_FUNCT3(0x63, 4), BLT, B},     {BY_FUNCT3(0x63, 5), BGE, B},
    {BY_FUNCT3(0x63, 6), BLTU, B},    {BY_FUNCT3(0x63, 7), BGEU, B},
    {BY_FUNCT3(0x03, 0), LB, I},      {BY_FUNCT3(0x03, 1), LH, I},
    {BY_FUNCT3(0x03, 2), LW, I},      {BY_FUNCT3(0x03, 3), LD, I},
    {BY_FUNCT3(0x03, 4), LBU, I},     {BY_FUNCT3(0x03, 5), LHU, I},
    {BY_FUNCT3(0x03, 6), LWU, I},
    {BY_FUNCT3(0x23, 0), SB, S},      {BY_FUNCT3(0x23, 1), SH, S},
    {BY_FUNCT3(0x23, 2), SW, S},      {BY_FUNCT3(0x23, 3), SD, S},
    {BY_FUNCT3(0x13, 0), ADDI, I},    {BY_FUNCT3(0x13, 2), SLTI, I},
    {BY_FUNCT3(0x13, 3), SLTIU, I},   {BY_FUNCT3(0x13, 4), XORI, I},
    {BY_FUNCT3(0x13, 6), ORI, I},     {BY_FUNCT3(0x13, 7), ANDI, I},
    {BY_FUNCT3(0x1b, 0), ADDIW, I},
    {BY_FUNCT6(0x13, 1, 0x00), SLLI, SHIFT},  {BY_FUNCT7(0x1b, 1, 0x00), SLLIW, SHIFT},
    {BY_FUNCT6(0x13, 5, 0x00), SRLI, SHIFT},  {BY_FUNCT7(0x1b, 5, 0x00), SRLIW, SHIFT},
    {BY_FUNCT6(0x13, 5, 0x20), SRAI, SHIFT},  {BY_FUNCT7(0x1b, 5, 0x20), SRAIW, SHIFT},
    {BY_FUNCT7(0x33, 0, 0x00), ADD},  {BY_FUNCT7(0x3b, 0, 0x00), ADDW},
    {BY_FUNCT7(0x33, 0, 0x20), SUB},  {BY_FUNCT7(0x3b, 0, 0x20), SUBW},
    {BY_FUNCT7(0x33, 1, 0x00), SLL},  {BY_FUNCT7(0x3b, 1, 0x00), SLLW},
    {BY_FUNCT7(0x33, 5, 0x00), SRL},  {BY_FUNCT7(0x3b, 5, 0x00), SRLW},
    {BY_FUNCT7(0x33, 5, 0x20), SRA},  {BY_FUNCT7(0x3b, 5, 0x20), SRAW},
    {BY_FUNCT7(0x33, 2, 0x00), SLT},  {BY_FUNCT7(0x33, 3, 0x00), SLTU},
    {BY_FUNCT7(0x33, 4, 0x00), XOR},  {BY_FUNCT7(0x33, 6, 0x00), OR},
    {BY_FUNCT7(0x33, 7, 0x00), AND},
    {BY_FUNCT7(0x33, 0, 0x01), MUL},  {BY_FUNCT7(0x3b, 0, 0x01), MULW},
    {BY_FUNCT7(0x33, 1, 0x01), MULH}, {BY_FUNCT7(0x33, 3, 0x01), MULHU},
    {BY_FUNCT7(0x33, 4, 0x01), DIV},  {BY_FUNCT7(0x3b, 4, 0x01), DIVW},
    {BY_FUNCT7(0x33, 5, 0x01), DIVU}, {BY_FUNCT7(0x3b, 5, 0x01), DIVUW},
    {BY_FUNCT7(0x33, 6, 0x01), REM},  {BY_FUNCT7(0x3b, 6, 0x01), REMW},
    {BY_FUNCT7(0x33, 7, 0x01), REMU}, {BY_FUNCT7(0x3b, 7, 0x01), REMUW},
    {BY_FUNCT3(0x0f, 0), FENCE},      {0xffffffff, 0x73, ECALL},
    {BY_FUNCT3(0x73, 1), CSRRW, CSR}, {0xff07f, FIELDS(0x73, 2, 0, 0), CSRR, CSR},

    {BY_FUNCT7(0x3b, 2, 0x01), AMOADDG_W},       {BY_FUNCT7(0x3b, 2, 0x05), AMOSWAPG_W},
    {0xfe000fff, FIELDS(0x7b, 0, 0x2b, 0), MOV_M_X, BYTE},
    {BY_RS2(0x53, 0, 0x70, 0), FMV_X_W},         {0xff80707f, FIELDS(0x7b, 2, 0x70, 0), FMVS_X_PS},
    {BY_FUNCT3(0x0b, 3), FBCX_PS},               {BY_FUNCT3(0x0b, 0), FBC_PS, I},
    {BY_FUNCT3(0x0b, 2), FLW_PS, I},             {BY_FUNCT3(0x0b, 6), FSW_PS, S},
    {BY_RS2(0x0b, 7, 0x08, 0), FLW_PAST_L1, R, L2},  {BY_RS2(0x0b, 7, 0x28, 0), FSW_PAST_L1, R, L2},
    {BY_RS2(0x0b, 7, 0x09, 0), FLW_PAST_L1, R, L3},  {BY_RS2(0x0b, 7, 0x29, 0), FSW_PAST_L1, R, L3},
    {BY_FUNCT7(0x0b, 1, 0x28), GATHER, R, L1, 2},    {BY_FUNCT7(0x0b, 1, 0x30), GATHER, R, L1, 4},
    {BY_FUNCT7(0x0b, 7, 0x44), GATHER, R, L2, 2},    {BY_FUNCT7(0x0b, 7, 0x48), GATHER, R, L2, 4},
    {BY_FUNCT7(0x0b, 7, 0x45), GATHER, R, L3, 2},    {BY_FUNCT7(0x0b, 7, 0x49), GATHER, R, L3, 4},
    {BY_FUNCT7(0x0b, 1, 0x70), SCATTER, R, L1, 4},
    {BY_FUNCT7(0x0b, 7, 0x65), SCATTER, R, L3, 2},   {BY_FUNCT7(0x0b, 7, 0x69), SCATTER, R, L3, 4},

    {BY_FUNCT7(0x7b, 0, 0x00), FADD_PS},         {FUSED(0), FMADD_PS},
    {BY_FUNCT7(0x7b, 0, 0x04), FSUB_PS},         {FUSED(1), FMSUB_PS},
    {BY_FUNCT7(0x7b, 0, 0x08), FMUL_PS},         {FUSED(2), FNMSUB_PS},
    {BY_FUNCT7(0x7b, 0, 0x14), FMIN_PS},         {BY_FUNCT7(0x7b, 1, 0x14), FMAX_PS},
    {BY_FUNCT7(0x7b, 0, 0x10), FSGNJ_PS},        {BY_RS2(0x7b, 0, 0x2c, 3), FLOG_PS},
    {BY_FUNCT7(0x7b, 1, 0x10), FSGNJN_PS},       {BY_RS2(0x7b, 0, 0x2c, 4), FEXP_PS},
    {BY_FUNCT7(0x7b, 2, 0x10), FSGNJX_PS},       {BY_RS2(0x7b, 0, 0x2c, 7), FRCP_PS},
    {ANY_ROUNDING(0x2c, 1), FROUND_PS, ROUNDING},
    {ANY_ROUNDING(0x60, 0), FCVT_PW_PS, ROUNDING},   {BY_RS2(0x7b, 0, 0x68, 0), FCVT_PS_PW},
    {BY_RS2(0x7b, 0, 0x68, 10), FCVT_PS_F16},    {BY_RS2(0x7b, 0, 0x6c, 9), FCVT_F16_PS},
    {BY_FUNCT7(0x7b, 0, 0x03), FADD_PI},         {BY_FUNCT7(0x7b, 4, 0x03), FXOR_PI},
    {BY_FUNCT7(0x7b, 6, 0x03), FOR_PI},          {BY_FUNCT7(0x7b, 7, 0x03), FAND_PI},
    {BY_FUNCT7(0x7b, 0, 0x0b), FMUL_PI},         {BY_FUNCT7(0x7b, 0, 0x17), FMIN_PI},
    {BY_FUNCT7(0x7b, 3, 0x17), FMAXU_PI},        {BY_FUNCT7(0x7b, 3, 0x53), FLTU_PI},
    {BY_FUNCT7(0x7b, 1, 0x27), FSLLI_PI},        {BY_FUNCT7(0x7b, 5, 0x27), FSRLI_PI},
    {BY_FUNCT7(0x7b, 7, 0x27), FSRAI_PI},        {BY_RS2(0x7b, 1, 0x13, 0), FPACKREPH_PI},
    {ANY_BYTE(0x73), FSWIZZ_PS, BYTE},           {TO_M0(4, 0x53), FSETM_PI},
    {TO_M0(5, 0x50), FLTM_PS},                   {TO_M0(6, 0x50), FEQM_PS},
};
// clang-format on

static uint32_t field(uint32_t bits, int first, int count) {
    return bits >> first & ((1U << count) - 1);
}

// `value` is the low `count` bits of a number whose sign is the instruction's top bit.
static int32_t with_sign(uint32_t bits, uint32_t value, int count) {
    return (int32_t)(value | (bits >> 31 ? ~0U << count : 0));
}

static int32_t immediate_of(uint32_t bits, form where) {
    switch (where) {
    case I:
        return with_sign(bits, field(bits, 20, 11), 11);
    case S:
        return with_sign(bits, field(bits, 25, 6) << 5 | field(bits, 7, 5), 11);
    case B:
        return with_sign(
            bits, field(bits, 7, 1) << 11 | field(bits, 25, 6) << 5 | field(bits, 8, 4) << 1, 12);
    case U:
        return (int32_t)(bits & 0xfffff000);
    case J:
        return with_sign(
            bits, field(bits, 12, 8) << 12 | field(bits, 20, 1) << 11 | field(bits, 21, 10) << 1,
            20);
    case SHIFT:
        return (int32_t)field(bits, 20, 6);
    case CSR:
        return (int32_t)field(bits, 20, 12);
    case ROUNDING:
        return (int32_t)field(bits, 12, 3);
    case BYTE:
        return (int32_t)(field(bits, 20, 5) << 3 | field(bits, 12, 3));
    case R:
        break;
    }
    return 0;
}

instruction decode(uint32_t bits) {
    enum { LAST_ROUNDING = 4 };
    for (size_t i = 0; i < sizeof encodings / sizeof *encodings; i++) {
        const encoding *e = &encodings[i];
        if ((bits & e->mask) != e->match)
            continue;
        instruction decoded = {e->op,
                               field(bits, 7, 5),
                               field(bits, 15, 5),
                               field(bits, 20, 5),
                               field(bits, 27, 5),
                               e->level,
                               e->size,
                               immediate_of(bits, e->form)};
        if (decoded.rd == 0 && e->op <= FMVS_X_PS)
            decoded.rd = DISCARDED;
        bool is_misaligned_jump = (e->form == B || e->form == J) && decoded.immediate % 4 != 0;
        if (!is_misaligned_jump && (e->form != ROUNDING || decoded.immediate <= LAST_ROUNDING))
            return decoded;
    }
    return (instruction){.op = ILLEGAL, .immediate = (int32_t)bits};
}
