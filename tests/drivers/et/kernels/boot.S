// Stands in for the firmware on the vendor's simulator: readies a hart, enters the kernel in user
// mode, and catches its return. sys_emu.c has the layout of the mailbox.
#define ARGUMENTS 0x8005800000
#define MAILBOX 0x8005800100

    .globl _start
_start:
    csrr t0, mhartid
    andi t1, t0, 1
    bnez t1, 1f
    csrwi 0x7e0, 1 // split the minion's L1 between its harts,
    csrwi 0x7e0, 3 // and make most of it the scratchpad
1:  csrwi 0x7d2, 1 // let user mode read the hart's number
    li t1, 0x6000  // the vector unit on, and user mode next
    csrw mstatus, t1
    .insn r 0x7b, 7, 0x2b, x0, x0, x31 // every lane
    lla t1, trap
    csrw mtvec, t1

    li a0, ARGUMENTS
    li t1, 4160
    mul t1, t1, t0
    sub sp, a0, t1
    addi sp, sp, -32
    li t1, MAILBOX
    ld t1, 0(t1)
    csrw mepc, t1
    mret

    .balign 4096
trap:
    csrr t0, mcause
    li t1, 8 // a call from user mode
    bne t0, t1, 2f
    bgez a1, 1f
    li t0, MAILBOX + 64
    .insn r 0x3b, 3, 0x05, x0, t0, a1 // swap the result into L3
1:  li t0, 0x1feed000 // this hart has finished
    csrw 0x8d0, t0
2:  li t0, 0x50bad000 // end the simulation as a failure
    csrw 0x8d0, t0
    j 2b
