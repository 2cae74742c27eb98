/* QEMU loads every section where it runs, into the board's first 4 MB, and that memory starts as zeros. */
ENTRY(reset)
SECTIONS {
  .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .data ALIGN(4096) : { *(.data*) }
  .bss : { *(.bss*) *(COMMON) }
  end = .;
  stack_top = 0x400000;
}
