/* The streams of a merge. A leaf is a slot's number below the digest of one of its keys, so that most
 * comparisons are of one word. One thread at a time. */
#pragma once

#include "merge/digest.h"

struct slot {
    struct keys keys;
    size_t row; /* the next; it stays at the last while the slot is hungry */
    bool is_hungry, has_ended;
};

struct slots {
    struct slot *each;
    size_t count;
    unsigned bits; /* of a slot's number */
    struct digester digester;
};

enum { HEADS_A_LINE = 4 }; /* of the cache */

#define ENDED (UINT64_C(1) << 63) /* no leaf of a key has it */

static inline size_t slot_of(const struct slots *slots, uint64_t leaf)
{
    return leaf & ((UINT64_C(1) << slots->bits) - 1);
}

static inline uint64_t leaf_at(const struct slots *slots, size_t index, size_t row)
{
    return digest_of(&slots->digester, slots->each[index].keys.heads + row) << slots->bits | index;
}
