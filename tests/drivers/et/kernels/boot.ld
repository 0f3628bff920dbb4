/* At the address where a hart starts after reset. */
PHDRS { boot PT_LOAD; }
SECTIONS {
    . = 0x8000001000;
    .text : { *(.text) } :boot
    /DISCARD/ : { *(.riscv.attributes) }
}
