#include "support/surroundings.h"

#include "os/writing.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

void set_variables(const char *format, ...) {
    enum { MOST = 16 };
    static char list[1024];
    static const char *names[MOST];
    static int count;
    while (count > 0)
        unsetenv(names[--count]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(list, sizeof list, format, arguments);
    va_end(arguments);
    char *rest;
    for (char *name = strtok_r(list, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *equals = present(count < MOST ? strchr(name, '=') : NULL);
        *equals = '\0';
        setenv(names[count++] = name, equals + 1, 1);
    }
}

static FILE *heard;
static int real_stderr;

void start_listening(void) {
    heard = present(tmpfile());
    real_stderr = dup(STDERR_FILENO);
    dup2(fileno(heard), STDERR_FILENO);
}

const char *stop_listening(void) {
    static char text[8192];
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(heard);
    text[fread(text, 1, sizeof text - 1, heard)] = '\0';
    fclose(heard);
    heard = NULL;
    return text;
}

void pass_on_what_was_heard(void) {
    if (heard)
        fputs(stop_listening(), stderr);
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

static char root[64];

static int remove_one(const char *path, const struct stat *found, int kind, struct FTW *place) {
    (void)found, (void)kind, (void)place;
    return remove(path);
}

__attribute__((destructor)) static void remove_root(void) {
    if (*root)
        nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *new_root(void) {
    remove_root();
    snprintf(root, sizeof root, "/tmp/outrigger-test-XXXXXX");
    chmod(present(mkdtemp(root)), 0755);
    return root;
}

const char *put_file(const char *name, const char *bytes, size_t size) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    expect_ok(rig_write_file(path, bytes, size, &last_why));
    return path;
}
