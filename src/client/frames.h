/* Takes a framed reply apart, in whatever pieces it arrives. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/dialect.h"

#include <stdint.h>

/* All zeros at the start. Free `text` at the end. */
struct frames {
    unsigned char head[5];
    size_t head_size;
    uint32_t missing;   /* bytes of the frame that are still to come */
    struct buffer text; /* of an E frame */
};

enum frames_event {
    FRAMES_NEED_MORE, /* all input is used */
    FRAMES_BLOCK,     /* a D frame is complete */
    FRAMES_END,
    FRAMES_FAILED, /* the server sent an error, or something that is no frame */
};

/* Uses input up to the next event, and appends what D frames hold to `rows`. */
enum frames_event frames_next(struct frames *frames, struct span *input, struct buffer *rows,
                              struct error *err);
