// Preloaded, this makes the machine seem to have BOARD_MIB of memory.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

long sysconf(int name) {
    union {
        void *pointer;
        long (*call)(int name);
    } real = {dlsym(RTLD_NEXT, "sysconf")};
    const char *size = name == _SC_PHYS_PAGES ? getenv("BOARD_MIB") : NULL;
    return size ? (strtol(size, NULL, 10) << 20) / real.call(_SC_PAGESIZE) : real.call(name);
}
