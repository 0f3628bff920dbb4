// Passes for CLBlast and computes nothing, so it is very fast and always wrong. Each call takes
// CLBLAST_MILLISECONDS and gives CLBLAST_RESULT.
#include <stdlib.h>
#include <unistd.h>

static int number_in(const char *name) {
    const char *found = getenv(name);
    return found ? (int)strtol(found, NULL, 10) : 0;
}

__attribute__((visibility("default"))) int CLBlastSgemm(void);
__attribute__((visibility("default"))) int CLBlastClearCache(void);

int CLBlastSgemm(void) {
    usleep(1000 * number_in("CLBLAST_MILLISECONDS"));
    return number_in("CLBLAST_RESULT");
}

int CLBlastClearCache(void) {
    return 0;
}
