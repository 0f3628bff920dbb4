// Instructions, decoded once when an image is loaded.
#ifndef ETSOC_INSTRUCTION_H
#define ETSOC_INSTRUCTION_H

#include <stdint.h>

// Writes to x0 go to a register that nothing reads.
enum { DISCARDED = 32, N_REGISTERS };

// clang-format off
typedef enum operation {
    ILLEGAL,
    // RV64IM.
    LUI, AUIPC, JAL, JALR, BEQ, BNE, BLT, BGE, BLTU, BGEU,
    LB, LH, LW, LD, LBU, LHU, LWU, SB, SH, SW, SD,
    ADDI, SLTI, SLTIU, XORI, ORI, ANDI, SLLI, SRLI, SRAI, ADDIW, SLLIW, SRLIW, SRAIW,
    ADD, SUB, SLL, SLT, SLTU, XOR, SRL, SRA, OR, AND, ADDW, SUBW, SLLW, SRLW, SRAW,
    MUL, MULH, MULHU, DIV, DIVU, REM, REMU, MULW, DIVW, DIVUW, REMW, REMUW,
    FENCE, ECALL, CSRRW, CSRR,
    // The chip's own.
    AMOADDG_W, AMOSWAPG_W, MOV_M_X,
    // From here on they use the vector registers.
    FMV_X_W, FMVS_X_PS, FBCX_PS,
    FLW_PS, FSW_PS, FBC_PS, FLW_PAST_L1, FSW_PAST_L1, GATHER, SCATTER,
    FADD_PS, FSUB_PS, FMUL_PS, FMIN_PS, FMAX_PS, FMADD_PS, FMSUB_PS, FNMSUB_PS,
    FSGNJ_PS, FSGNJN_PS, FSGNJX_PS, FROUND_PS, FLOG_PS, FEXP_PS, FRCP_PS,
    FCVT_PW_PS, FCVT_PS_PW, FCVT_PS_F16, FCVT_F16_PS,
    FADD_PI, FXOR_PI, FOR_PI, FAND_PI, FMUL_PI, FMIN_PI, FMAXU_PI, FLTU_PI,
    FSLLI_PI, FSRLI_PI, FSRAI_PI, FPACKREPH_PI, FSWIZZ_PS,
    FLTM_PS, FEQM_PS, FSETM_PI,
} operation;
// clang-format on

// The nearest cache that an access goes through.
typedef enum level { L1, L2, L3 } level;

typedef struct instruction {
    uint8_t op; // an operation
    uint8_t rd, rs1, rs2, rs3;
    uint8_t level, size; // of a gather, a scatter or an access past L1
    int32_t immediate;   // or a rounding mode; for an illegal instruction, its bits
} instruction;

instruction decode(uint32_t bits);

#endif
