/* One segment, at the file offset that the vendor's loader assumes. It loads at any address, and
   every hart shares it, so it holds no absolute address and nothing writable. */
ENTRY(start)
PHDRS { image PT_LOAD; }
SECTIONS {
    . = 0x8005801000;
    .text : { *(.text .text.*) } :image
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } :image
    .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* COMMON) } :image
    /* The loader would take the attributes' program header for a segment. */
    /DISCARD/ : { *(.riscv.attributes .comment .eh_frame) }
}
ASSERT(SIZEOF(.data) == 0, "a kernel may have no writable globals")
