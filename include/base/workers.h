/* The process's pool of threads, for all work that takes CPU time or may block on a disk or
 * a network. Threads start on demand, so a job that blocks holds up no other until the pool
 * is at its limit. Every function here may be called from any thread. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Embedded in its owner, which keeps it alive, and does not submit it again, until run begins. */
struct job {
    void (*run)(struct job *job);
    struct job *next;
};

void workers_submit(struct job *job);

/* Calls each(context, 0..count-1) on up to `width` threads and returns when all are done.
 * The caller is one of them, so a worker may call this. After a failure no further index
 * starts, and the error of the lowest failed index is returned. */
bool workers_for_each(size_t count, size_t width,
                      bool (*each)(void *context, size_t index, struct error *err), void *context,
                      struct error *err);

/* Cores that this process may use. */
size_t usable_cores(void);

/* Starts a detached thread. The name has at most 15 characters. */
void thread_start(const char *name, void *(*run)(void *), void *argument);
