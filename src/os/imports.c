// Redirects calls that loaded objects make through their global offset tables. Unlike a preloaded
// symbol, this works from a library that was opened later, and needs only the start of a name.
#include "os/objects.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool fills_call_slot(const Elf64_Rela *relocation) {
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#elif defined(__riscv)
    return type == R_RISCV_JUMP_SLOT;
#else
    (void)type;
    return false;
#endif
}

static void *address_in(const rig_object *object, Elf64_Addr offset) {
    return (void *)(object->base + offset); // NOLINT(performance-no-int-to-ptr)
}

static const Elf64_Phdr *segment_of(const rig_object *object, uint32_t type) {
    for (int i = 0; i < object->n_segments; i++)
        if (object->segments[i].p_type == type)
            return &object->segments[i];
    return NULL;
}

static uint64_t dynamic_value(const rig_object *object, int64_t tag) {
    const Elf64_Phdr *segment = segment_of(object, PT_DYNAMIC);
    const Elf64_Dyn *entry = segment ? address_in(object, segment->p_vaddr) : NULL;
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

// Some dynamic linkers add the base to these entries, and some do not.
static const void *dynamic_table(const rig_object *object, int64_t tag) {
    uint64_t value = dynamic_value(object, tag);
    return value ? address_in(object, value >= object->base ? value - object->base : value) : NULL;
}

bool rig_find_import(const rig_object *object, const char *prefix, int nth, rig_import_slot *out) {
    static const int64_t tags[2][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t length = strlen(prefix);
    for (int t = 0; t < 2 && symbols && names; t++) {
        const Elf64_Rela *table = dynamic_table(object, tags[t][0]);
        size_t count = table ? dynamic_value(object, tags[t][1]) / sizeof *table : 0;
        for (const Elf64_Rela *each = table; count > 0; each++, count--) {
            if (!fills_call_slot(each))
                continue;
            *out = (rig_import_slot){names + symbols[ELF64_R_SYM(each->r_info)].st_name,
                                     address_in(object, each->r_offset)};
            if (strncmp(out->name, prefix, length) == 0 && nth-- == 0)
                return true;
        }
    }
    return false;
}

// The linker has made the whole pages of the RELRO segment read-only.
bool rig_redirect_import(const rig_object *object, const rig_import_slot *slot, void *function) {
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    char *page = (char *)slot->address - (uintptr_t)slot->address % page_size;
    const Elf64_Phdr *relro = segment_of(object, PT_GNU_RELRO);
    const char *start = relro ? address_in(object, relro->p_vaddr) : NULL;
    bool is_read_only =
        relro && page + page_size > start && page + page_size <= start + relro->p_memsz;
    if (is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    *slot->address = function;
    if (is_read_only)
        mprotect(page, page_size, PROT_READ);
    return true;
}
