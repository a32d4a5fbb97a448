/* The vector kernel. A file for one instruction set defines these, then includes this:
 *
 *   VECTOR                  the attributes that allow its instructions
 *   match(p, c)             a bit for each of the 64 bytes at p that equals c
 *   running_parity(bits)    as parity_by_shifts
 */
#pragma once

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) VECTOR

/* The hardware prefetcher stops at each page, and a mapped file's pages lie anywhere. */
enum { PREFETCH_AHEAD = 2048 };

/* An escape counts only inside quotes, so which quotes it protects must be settled in order. */
static uint64_t drop_escaped_quotes(uint64_t quotes, uint64_t escapes, size_t size, struct quote_state *state)
{
    bool inside = state->inside;
    uint64_t protected = state->escaped, last = 1ULL << (size - 1);
    state->escaped = false;
    for (uint64_t left = quotes | escapes; left; left &= left - 1) {
        uint64_t bit = left & -left;
        if (bit == protected) {
            quotes &= ~bit;
        } else if (bit & quotes) {
            inside = !inside;
        } else if (inside) {
            protected = bit << 1;
            state->escaped = bit == last;
        }
    }
    return quotes;
}

INLINE uint64_t first_bits(size_t size)
{
    return ~0ULL >> (64 - size);
}

INLINE struct marks mark_quotes(const struct dialect *dialect, const char *word, size_t size,
                                struct quote_state *state)
{
    struct marks marks = {0};
    if (!dialect->csv)
        return marks;
    marks.quotes = match(word, dialect->quote) & first_bits(size);
    if (dialect->escape != dialect->quote) {
        uint64_t escapes = match(word, dialect->escape) & first_bits(size);
        if (escapes || state->escaped) {
            struct quote_state copy = *state; /* so that the caller's can stay in registers */
            marks.quotes = drop_escaped_quotes(marks.quotes, escapes, size, &copy);
            state->escaped = copy.escaped;
        }
    }
    marks.inside = running_parity(marks.quotes) ^ -(uint64_t)state->inside;
    state->inside = marks.inside >> 63;
    marks.inside &= first_bits(size);
    return marks;
}

/* What carries over from word to word. */
struct carry {
    uint64_t cr, backslash; /* the last byte was one */
    uint64_t quoted_breaks, backslash_dots;
};

INLINE void scan_word(const struct dialect *dialect, const char *word, size_t size, struct row_scan *scan,
                      struct carry *carry)
{
    uint64_t inside = mark_quotes(dialect, word, size, &scan->quote).inside;
    uint64_t breaks = match(word, line_break_of(dialect)), ends = breaks & ~inside;
    if (dialect->line_end == LINE_END_CRLF) {
        uint64_t crs = match(word, '\r');
        ends &= crs << 1 | carry->cr;
        carry->cr = crs >> 63;
    }
    uint64_t backslashes = match(word, '\\');
    if (backslashes | carry->backslash) {
        carry->backslash_dots |= match(word, '.') & (backslashes << 1 | carry->backslash);
        carry->backslash = backslashes >> 63;
    }
    carry->quoted_breaks |= breaks & inside;
    scan->lines += (uint64_t)__builtin_popcountll(breaks);
    scan->rows += (uint64_t)__builtin_popcountll(ends);
    size_t end = scan->at + 64 - (size_t)__builtin_clzll(ends | 1), keep = -(size_t)!ends;
    scan->last_end = (scan->last_end & keep) | (end & ~keep); /* a branch here would be a coin toss */
    scan->at += size;
}

VECTOR static void scan_vector(const struct dialect *dialect, const char *data, size_t size,
                               struct row_scan *result)
{
    struct row_scan scan = *result;
    char before = scan.at ? data[scan.at - 1] : '\0';
    struct carry carry = {.cr = before == '\r', .backslash = before == '\\'};
    while (size - scan.at >= 64) {
        __builtin_prefetch(data + scan.at + PREFETCH_AHEAD);
        scan_word(dialect, data + scan.at, 64, &scan, &carry);
    }
    if (scan.at < size) {
        char padded[64] = {0};
        memcpy(padded, data + scan.at, size - scan.at);
        scan_word(dialect, padded, size - scan.at, &scan, &carry);
    }
    scan.saw_quoted_break |= carry.quoted_breaks != 0;
    scan.saw_backslash_dot |= carry.backslash_dots != 0;
    *result = scan;
}

INLINE struct marks mark_word(const struct dialect *dialect, const char *word, size_t size,
                              const char wanted[WALK_BYTES], struct quote_state *quote)
{
    struct marks marks = mark_quotes(dialect, word, size, quote);
    marks.matches =
        (match(word, wanted[0]) | match(word, wanted[1]) | match(word, wanted[2])) & first_bits(size);
    return marks;
}

VECTOR static void mark_vector(const struct dialect *dialect, const char *data, size_t size,
                               const char wanted[WALK_BYTES], struct quote_state *quote, struct marks *marks)
{
    for (; size >= 64; data += 64, size -= 64)
        *marks++ = mark_word(dialect, data, 64, wanted, quote);
    if (size) {
        char padded[64] = {0};
        memcpy(padded, data, size);
        *marks = mark_word(dialect, padded, size, wanted, quote);
    }
}
