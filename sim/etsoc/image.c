// Loads a kernel's ELF file as the vendor's runtime does: anywhere, and with no relocation.
#include "machine.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static rig_status find_segment(const char *elf, size_t size, Elf64_Ehdr *header,
                               Elf64_Phdr *segment, rig_why *why) {
    if (size >= sizeof *header)
        memcpy(header, elf, sizeof *header);
    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_RISCV ||
        header->e_phoff > size - sizeof *segment)
        return rig_fail(why, RIG_INVALID, "the kernel image is not a 64-bit RISC-V ELF file");
    memcpy(segment, elf + header->e_phoff, sizeof *segment);
    uint64_t entry = header->e_entry - segment->p_vaddr;
    if (header->e_phnum != 1 || segment->p_type != PT_LOAD || segment->p_offset > size ||
        segment->p_filesz > size - segment->p_offset || segment->p_memsz != segment->p_filesz ||
        entry / 4 >= segment->p_filesz / 4 || entry % 4 != 0)
        return rig_fail(why, RIG_INVALID,
                        "the kernel image needs one whole segment, which holds its entry point");
    return RIG_OK;
}

// A branch that would leave the image is made illegal, so that running one needs no check.
static void decode_all(const char *bytes, size_t count, instruction *code) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, bytes + 4 * i, sizeof bits);
        code[i] = decode(bits);
        bool is_branch = code[i].op == JAL || (code[i].op >= BEQ && code[i].op <= BGEU);
        if (is_branch && i + code[i].immediate / 4 >= count)
            code[i] = (instruction){.op = ILLEGAL, .immediate = (int32_t)bits};
    }
}

rig_status load_image(chip *c, const void *elf, size_t size, rig_why *why) {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    RIG_TRY(find_segment(elf, size, &header, &segment, why));
    const char *bytes = (const char *)elf + segment.p_offset;
    size_t count = segment.p_filesz / 4;
    image loaded = {.size = 4 * count, .code = calloc(count + 1, sizeof(instruction))};
    rig_status status = loaded.code
                            ? memory_alloc(&c->memory, segment.p_filesz, &loaded.address, why)
                            : rig_fail(why, RIG_NO_MEMORY, "no memory to load the kernel image");
    if (status != RIG_OK) {
        free(loaded.code);
        return status;
    }
    memcpy(c->memory.bytes + (loaded.address - DRAM_START), bytes, segment.p_filesz);
    memory_set_use(&c->memory, loaded.address, segment.p_filesz, READ_ONLY);
    decode_all(bytes, count, loaded.code);
    loaded.entry = (header.e_entry - segment.p_vaddr) / 4;

    memory_free(&c->memory, c->image.address);
    free(c->image.code);
    c->image = loaded;
    return RIG_OK;
}
