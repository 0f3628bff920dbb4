// page.html with the JSON inside it. The page makes its elements from that, setting only text.
#include "diagnostics/explain/views.h"

#include <string.h>

static const unsigned char page[] = {
#include "page.html.inc"
    0};

void rig_write_html(rig_text *text, const rig_question *question) {
    static const char marker[] = "EXPLANATION";
    const char *start = (const char *)page, *place = strstr(start, marker);
    rig_text_add(text, "%.*s", (int)(place - start), start);
    rig_write_json(text, question);
    rig_text_add(text, "%s", place + strlen(marker));
}
