# Writes the bytes of IMAGE to OUTPUT as the contents of a C array.
file(READ ${IMAGE} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "${bytes}")
