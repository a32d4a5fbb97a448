/* Waiting for a pipe, a child or a time without holding a worker. Any thread may call these. */
#pragma once

#include "base/workers.h"

/* What a step that must not block reports. */
enum step {
    STEP_DONE,
    STEP_WAIT, /* nothing yet: call again after the wait that it filled in */
    STEP_END,  /* nothing more, ever */
    STEP_FAILED,
};

static inline enum step step_of(bool ok)
{
    return ok ? STEP_DONE : STEP_FAILED;
}

/* Over when fd is ready or the time has passed. There is no way to cancel one, so keep it
 * short and look again. */
struct wait {
    int fd; /* -1: time only */
    bool for_writing;
    unsigned milliseconds;
};

enum { WAIT_LOOK_AGAIN_MS = 200 };

/* Optional: takes the descriptors that waiting needs now, while there are some. */
void waits_start(void);

/* Submits the job to the workers once the wait is over. fd stays open until then. */
void wait_then_submit(const struct wait *wait, struct job *job);

/* Seconds on a clock that never jumps. */
double clock_seconds(void);
