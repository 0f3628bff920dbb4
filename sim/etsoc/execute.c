// The interpreter's loop, and the integer instructions.
#include "vectors.h"

// A hart that runs this many without waiting or finishing is taken to be stuck.
#define MOST_INSTRUCTIONS (UINT64_C(1) << 33)

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

INLINE uint64_t extended(uint64_t word) {
    return (uint64_t)(int64_t)(int32_t)word;
}

// RISC-V defines the two cases that C does not.
INLINE uint64_t quotient(int64_t a, int64_t b) {
    return b == 0 ? UINT64_MAX : b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
}

INLINE uint64_t remainder_of(int64_t a, int64_t b) {
    return b == 0 ? a : b == -1 ? 0 : a % b;
}

INLINE const void *to_load(hart *h, uint64_t address, int size) {
    check_alignment(h, address, size);
    return readable(h, L1, address);
}

INLINE void store(hart *h, uint64_t address, uint64_t value, int size) {
    check_alignment(h, address, size);
    if (size == 8 && address < DRAM_START)
        store_control(h, address, value);
    else
        memcpy(writable(h, L1, address), &value, size);
}

// Atomics are how shires meet, so whoever comes later is taken to have waited for those before.
static uint64_t exchange(hart *h, uint64_t address, uint64_t value, bool adds) {
    check_alignment(h, address, 4);
    if (h->is_evicting || h->chip->shires[h->id / SHIRE_HARTS].is_evicting)
        fault(h, "signals other shires while its own has evictions that nobody waited for");
    uint32_t *word = (uint32_t *)writable(h, L3, address), old = *word;
    *word = (uint32_t)value + (adds ? old : 0);
    if (h->clock < h->chip->atomic_clock)
        h->clock = h->chip->atomic_clock;
    h->chip->atomic_clock = h->clock;
    return extended(old);
}

INLINE uint64_t address_of(const image *code, const instruction *in) {
    return code->address + 4 * (uint64_t)(in - code->code);
}

INLINE const instruction *jump(hart *h, uint64_t target) {
    const image *code = &h->chip->image;
    if (target - code->address >= code->size || target % 4 != 0)
        fault(h, "jumps to 0x%" PRIx64 ", which is outside the image", target);
    return &code->code[(target - code->address) / 4];
}

// The rare instructions that involve other harts, and so need this one's clock to be right.
static void execute_system(hart *h, const instruction *in) {
    uint64_t a = h->x[in->rs1], b = h->x[in->rs2];
    if (in->op == ECALL)
        call_firmware(h);
    else if (in->op == CSRRW || in->op == CSRR)
        h->x[in->rd] = access_csr(h, in->immediate, in->op == CSRRW, a);
    else
        h->x[in->rd] = exchange(h, a, b, in->op == AMOADDG_W);
}

#define BRANCH_IF(condition)                                                                       \
    if (condition) {                                                                               \
        next = in + in->immediate / 4; /* load_image() has checked where it goes */                \
        if (count > MOST_INSTRUCTIONS)                                                             \
            fault(h, "seems never to finish");                                                     \
    }

void run_hart(hart *h) {
    const image *code = &h->chip->image;
    const instruction *next = h->next;
    uint64_t *x = h->x;
    for (uint64_t count = 1;; count++) {
        const instruction *in = h->next = next++;
        if (in->op >= FMV_X_W) {
            execute_vector(h, in);
            continue;
        }
        uint64_t a = x[in->rs1], b = x[in->rs2], i = (uint64_t)(int64_t)in->immediate;
        uint64_t *d = &x[in->rd];
        // clang-format off
        switch (in->op) {
        case LUI:   *d = i; break;
        case AUIPC: *d = address_of(code, in) + i; break;
        case JAL:   *d = address_of(code, next); BRANCH_IF(true) break;
        case JALR:  *d = address_of(code, next); next = jump(h, (a + i) & ~UINT64_C(1)); break;
        case BEQ:   BRANCH_IF(a == b) break;
        case BNE:   BRANCH_IF(a != b) break;
        case BLT:   BRANCH_IF((int64_t)a < (int64_t)b) break;
        case BGE:   BRANCH_IF((int64_t)a >= (int64_t)b) break;
        case BLTU:  BRANCH_IF(a < b) break;
        case BGEU:  BRANCH_IF(a >= b) break;

        case LB:    *d = (uint64_t)*(const int8_t *)to_load(h, a + i, 1); break;
        case LH:    *d = *(const int16_t *)to_load(h, a + i, 2); break;
        case LW:    *d = *(const int32_t *)to_load(h, a + i, 4); break;
        case LD:    *d = *(const uint64_t *)to_load(h, a + i, 8); break;
        case LBU:   *d = *(const uint8_t *)to_load(h, a + i, 1); break;
        case LHU:   *d = *(const uint16_t *)to_load(h, a + i, 2); break;
        case LWU:   *d = *(const uint32_t *)to_load(h, a + i, 4); break;
        case SB:    store(h, a + i, b, 1); break;
        case SH:    store(h, a + i, b, 2); break;
        case SW:    store(h, a + i, b, 4); break;
        case SD:    store(h, a + i, b, 8); break;

        case ADDI:  *d = a + i; break;
        case SLTI:  *d = (int64_t)a < (int64_t)i; break;
        case SLTIU: *d = a < i; break;
        case XORI:  *d = a ^ i; break;
        case ORI:   *d = a | i; break;
        case ANDI:  *d = a & i; break;
        case SLLI:  *d = a << i; break;
        case SRLI:  *d = a >> i; break;
        case SRAI:  *d = (int64_t)a >> i; break;
        case ADDIW: *d = extended(a + i); break;
        case SLLIW: *d = extended(a << i); break;
        case SRLIW: *d = extended((uint32_t)a >> i); break;
        case SRAIW: *d = (int64_t)extended(a) >> i; break;

        case ADD:   *d = a + b; break;
        case SUB:   *d = a - b; break;
        case SLL:   *d = a << b % 64; break;
        case SLT:   *d = (int64_t)a < (int64_t)b; break;
        case SLTU:  *d = a < b; break;
        case XOR:   *d = a ^ b; break;
        case SRL:   *d = a >> b % 64; break;
        case SRA:   *d = (int64_t)a >> b % 64; break;
        case OR:    *d = a | b; break;
        case AND:   *d = a & b; break;
        case ADDW:  *d = extended(a + b); break;
        case SUBW:  *d = extended(a - b); break;
        case SLLW:  *d = extended(a << b % 32); break;
        case SRLW:  *d = extended((uint32_t)a >> b % 32); break;
        case SRAW:  *d = (int64_t)extended(a) >> b % 32; break;

        case MUL:   *d = a * b; break;
        case MULH:  *d = (uint64_t)((wide)(int64_t)a * (int64_t)b >> 64); break;
        case MULHU: *d = (uint64_t)((unsigned_wide)a * b >> 64); break;
        case DIV:   *d = quotient((int64_t)a, (int64_t)b); break;
        case DIVU:  *d = b ? a / b : UINT64_MAX; break;
        case REM:   *d = remainder_of((int64_t)a, (int64_t)b); break;
        case REMU:  *d = b ? a % b : a; break;
        case MULW:  *d = extended(a * b); break;
        case DIVW:  *d = extended(quotient((int32_t)a, (int32_t)b)); break;
        case DIVUW: *d = extended(quotient((uint32_t)a, (uint32_t)b)); break;
        case REMW:  *d = extended(remainder_of((int32_t)a, (int32_t)b)); break;
        case REMUW: *d = extended(remainder_of((uint32_t)a, (uint32_t)b)); break;

        case FENCE:   h->has_unfenced_stores = false; break;
        case MOV_M_X: h->mask = (a | i) & ALL_LANES; break;
        case ILLEGAL: fault(h, "runs 0x%08x, which traps or is not modelled", (uint32_t)i);
        // clang-format on
        default:
            h->clock += count;
            h->chip->outcome->instructions += count;
            count = 0;
            execute_system(h, in);
            if (h->state != RUNNABLE) {
                h->next = next;
                return;
            }
        }
    }
}
