#include "os/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_ROOM = 1 << 16, MILLISECONDS_FOR_A_WRITER = 1000 };

typedef struct contents {
    char *bytes;
    size_t size, room;
} contents;

static rig_status failed(int error, rig_why *why) {
    return rig_fail(why, error == ENOMEM ? RIG_NO_MEMORY : RIG_INVALID, "%s", strerror(error));
}

static rig_status too_large(size_t limit, rig_why *why) {
    return rig_fail(why, RIG_INVALID, "it is over the limit of %zu MiB", limit >> 20);
}

// Opening a pipe usually waits for a writer, for ever. This one was opened without waiting.
static rig_status check_kind(int file, size_t limit, bool *out_may_lack_writer, rig_why *why) {
    struct stat found;
    if (fstat(file, &found) != 0)
        return failed(errno, why);
    if (S_ISCHR(found.st_mode) || S_ISBLK(found.st_mode))
        return rig_fail(why, RIG_INVALID, "it is a device, not a file");
    if (S_ISREG(found.st_mode) && (size_t)found.st_size > limit)
        return too_large(limit, why);
    *out_may_lack_writer = S_ISFIFO(found.st_mode) && poll(&(struct pollfd){file, POLLIN, 0}, 1,
                                                           MILLISECONDS_FOR_A_WRITER) == 0;
    return RIG_OK;
}

static bool make_room(contents *c, size_t limit) {
    if (c->size < c->room)
        return true;
    size_t room = !c->room ? FIRST_ROOM : c->room > limit / 2 ? limit + 1 : 2 * c->room;
    char *larger = realloc(c->bytes, room + 1);
    if (larger)
        *c = (contents){larger, c->size, room};
    return larger != NULL;
}

static rig_status read_all(int file, const char *opening, size_t limit, contents *c, rig_why *why) {
    size_t n_opening = strlen(opening);
    for (ssize_t count = -1; count != 0;) {
        if (!make_room(c, limit))
            return failed(ENOMEM, why);
        count = read(file, c->bytes + c->size, c->room - c->size);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){file, POLLIN, 0}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return failed(errno, why);
        c->size += count > 0 ? count : 0;
        c->bytes[c->size] = '\0';
        if ((c->size >= n_opening || count == 0) && strncmp(c->bytes, opening, n_opening) != 0)
            return rig_fail(why, RIG_UNSUPPORTED, "it is another kind of file");
        if (c->size > limit)
            return too_large(limit, why);
    }
    return RIG_OK;
}

static rig_status read_named(const char *path, const char *opening, size_t limit, contents *c,
                             rig_why *why) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return failed(errno, why);
    bool may_lack_writer = false;
    rig_status status = check_kind(file, limit, &may_lack_writer, why);
    if (status == RIG_OK)
        status = read_all(file, opening, limit, c, why);
    close(file);
    return may_lack_writer && c->size == 0
               ? rig_fail(why, RIG_INVALID, "it is a pipe that nothing writes to")
               : status;
}

rig_status rig_read_file_starting(const char *opening, const char *path, size_t limit,
                                  char **out_bytes, size_t *out_size, rig_why *why) {
    contents c = {0};
    rig_status status = strcmp(path, "-") == 0 ? read_all(STDIN_FILENO, opening, limit, &c, why)
                                               : read_named(path, opening, limit, &c, why);
    if (status != RIG_OK) {
        free(c.bytes);
        c = (contents){0};
    }
    *out_bytes = c.bytes;
    *out_size = c.size;
    return status;
}

rig_status rig_read_file(const char *path, size_t limit, char **out_bytes, size_t *out_size,
                         rig_why *why) {
    return rig_read_file_starting("", path, limit, out_bytes, out_size, why);
}

const char *rig_after_byte_order_mark(const char *text) {
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

const char *rig_next_line(const char *text) {
    text += strcspn(text, "\r\n");
    text += *text == '\r';
    return text + (*text == '\n');
}
