// The ELF file of et-sim's kernels, and the instructions in it.
#include "etsoc/machine.h"
#include "fuzz/fuzz.h"

#include <elf.h>
#include <string.h>

static bool take(const char *input, size_t size) {
    static chip *c;
    rig_why why = {""};
    REQUIRE(c || open_chip(&c, &why) == RIG_OK, why.text);
    if (load_image(c, input, size, &why) != RIG_OK) {
        REQUIRE(strstr(why.text, "kernel image"), why.text);
        return false;
    }
    REQUIRE(c->image.size <= size && c->image.entry < c->image.size / 4, "");
    return true;
}

static size_t make_sample(uint64_t number, char *out) {
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        uint32_t code[4];
    } file = {{ELFMAG "\2", .e_machine = EM_RISCV, .e_entry = 0x1000 + 4 * (number % 4),
               .e_phoff = sizeof file.header, .e_phnum = 1},
              {PT_LOAD, .p_offset = sizeof file - sizeof file.code, .p_vaddr = 0x1000,
               .p_filesz = sizeof file.code, .p_memsz = sizeof file.code},
              {0x00150513, 0xfeb51ee3, 0x0040006f, 0x00000073}}; // addi, bne, jal, ecall
    memcpy(out, &file, sizeof file);
    return sizeof file;
}

const fuzz_target fuzz_image = {"image", 3000, take, .make_sample = make_sample};
