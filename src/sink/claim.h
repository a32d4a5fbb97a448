/* Keeps two sinks of this process from mixing their bodies in one file or pipe. It is no flock,
 * because that would shut out a gpfdist that reads the pipe, and costs a round trip on NFS. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct claim {
    dev_t device;
    ino_t inode;
    bool is_held;
    struct claim *next;
};

/* Returns whether it is held now. Only a claim on a file may be waited for: its holder never pauses. */
bool claim_take(struct claim *claim, bool waits);
void claim_drop(struct claim *claim);
