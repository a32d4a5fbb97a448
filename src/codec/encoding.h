/* What is known of a text encoding, and its conversion to UTF-8 by iconv. Any thread may call these. */
#pragma once

#include "codec/byte_table.h"

struct text_encoding {
    const char *name;   /* iconv's */
    const char *stops;  /* bytes that iconv must not see together with those before them; or NULL */
    size_t unit;        /* the bytes of an "a" */
    bool is_stateless;  /* conversion may start afresh at any character */
    bool keeps_ascii;   /* an ASCII byte that starts a character is itself */
    uint16_t not_ascii; /* in UTF-16, once its byte order is known: the bits that an ASCII unit lacks */
    const struct pair_table *pairs; /* or NULL */
    bool has_table;
    struct byte_table table;
};

/* By the database's name for it, or else iconv's. The name outlives the result. False if there is none. */
bool encoding_find(const char *name, struct text_encoding *encoding);

/* Of an encoding that was found. */
iconv_t converter_open(const char *to, const char *from);

/* Shows a new converter an "a", after which it looks for no byte order mark. Returns a value for not_ascii.
 */
uint16_t encoding_settle_order(const struct text_encoding *encoding, iconv_t converter);

/* As iconv, and moves both past what it used. Returns 0 or errno. `in` starts with a character. */
int encoding_convert(const struct text_encoding *encoding, iconv_t converter, struct span *in,
                     struct room *out);

/* Writes the letter that some encodings hold back in case an accent follows. False if there is no room. */
bool encoding_flush(const struct text_encoding *encoding, iconv_t converter, struct room *out);

/* How many bytes at the start are ASCII. */
size_t ascii_size(struct span text);

/* The first place from `at` on where a stateless encoding certainly starts a character; or the end. */
size_t encoding_next_start(const struct text_encoding *encoding, struct span text, size_t at);
