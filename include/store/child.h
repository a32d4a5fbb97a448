/* A transform's process, with no shell and in a process group of its own. One thread at a time. */
#pragma once

#include "base/wait.h"
#include "config/transform.h"
#include "store/store.h"

struct child;

/* Runs it on the one file or, if it takes paths, on a list of them all. */
struct child *child_start(const struct transform *transform, const struct store_entry *files, size_t count,
                          struct error *err);

/* Our end of its standard output or, for an output transform, its standard input. Does not block. */
int child_pipe(const struct child *child);

/* Closes that pipe and looks for its exit: STEP_END for a good one. */
enum step child_finish(struct child *child, struct wait *wait, struct error *err);

/* Ends and reaps a child that has not finished, in the background. NULL is allowed. */
void child_free(struct child *child);
