// A bar on a terminal's last line.
#include "cli/cli.h"

#include <unistd.h>

enum { BAR_WIDTH = 24, LABEL_WIDTH = 46 }; // together within 80 columns

void rig_show_progress(double done, const char *doing, const char *subject) {
    if (!isatty(STDERR_FILENO))
        return;
    fflush(stdout);
    if (!doing) {
        fputs("\r\033[K", stderr);
        return;
    }
    char bar[BAR_WIDTH + 1] = "", label[LABEL_WIDTH + 1];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < done * BAR_WIDTH ? '#' : '-';
    snprintf(label, sizeof label, "%s %s", doing, subject);
    fprintf(stderr, "\r\033[K[%s] %2.0f%% %s\r", bar, 100 * done, label);
}
