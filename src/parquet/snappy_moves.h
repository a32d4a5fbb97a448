/* What both of Snappy's decoders are made of. Pure functions, which may write PADDING bytes too many. */
#pragma once

#include "base/memory.h"
#include "base/words.h"

/* The low two bits of an element's first byte. A copy's distance follows in one, two or four bytes. */
enum { LITERAL, COPY_1, COPY_2, COPY_4 };

enum { SHORT_LITERAL = 60, MOVE = 16 };

static inline void move(char *to, const char *from)
{
    char bytes[MOVE];
    memcpy(bytes, from, MOVE);
    memcpy(to, bytes, MOVE);
}

/* A copy that runs into its own output. Reading what has just been written is slow, so a number that comes
 * again and again is read once. Otherwise each move doubles how much of the pattern there is to move. */
static inline void repeat(char *to, size_t distance, size_t length)
{
    if (distance == 4 || distance == 8) {
        uint64_t pattern = distance == 8 ? load64(to - 8) : load32(to - 4) * UINT64_C(0x100000001);
        for (size_t done = 0; done < length; done += 4 * sizeof pattern)
            memcpy(to + done, (uint64_t[]){pattern, pattern, pattern, pattern}, 4 * sizeof pattern);
        return;
    }
    for (size_t done = 0, step; done < length; done += step) {
        step = MIN(distance, (size_t)MOVE);
        move(to + done, to + done - distance);
        distance += distance < MOVE ? distance : 0;
    }
}
