/* The bytes of the file IMAGE, between the symbols START and END. */
        .section .rodata
        .globl START, END
        .hidden START, END
START:  .incbin IMAGE
END:
        .section .note.GNU-stack, "", %progbits
