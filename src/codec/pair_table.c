#include "codec/pair_table.h"

#include "base/memory.h"
#include "base/words.h"
#include "codec/byte_table.h"

#include <errno.h>
#include <pthread.h>
#include <strings.h>

enum { MOST_TABLES = 16, FIRST_LEAD = 0x80, STEP = 16 };

struct pair_table {
    char *name;
    struct short_character pairs[256 - FIRST_LEAD][256]; /* empty if it is left to iconv */
};

static const struct short_character *pair_at(const struct pair_table *table, const char *text)
{
    return &table->pairs[(uint8_t)text[0] - FIRST_LEAD][(uint8_t)text[1]];
}

static struct pair_table *make_table(const char *name, iconv_t forward)
{
    struct pair_table *table = NULL;
    for (int lead = FIRST_LEAD; lead < 256; lead++) {
        if (short_character_ask(forward, &(char){(char)lead}, 1, &(struct short_character){0}) != EINVAL)
            continue;
        table = table ? table : NEW(struct pair_table);
        for (int trail = 0; trail < 256; trail++)
            short_character_ask(forward, (char[]){(char)lead, (char)trail}, 2,
                                &table->pairs[lead - FIRST_LEAD][trail]);
    }
    if (table)
        table->name = xstrdup(name);
    return table;
}

const struct pair_table *pair_table_of(const char *name, iconv_t forward)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct pair_table *tables[MOST_TABLES];
    size_t at = 0;
    pthread_mutex_lock(&lock);
    while (at < MOST_TABLES && tables[at] && strcasecmp(tables[at]->name, name) != 0)
        at++;
    if (at < MOST_TABLES && !tables[at])
        tables[at] = make_table(name, forward);
    const struct pair_table *table = at < MOST_TABLES ? tables[at] : NULL;
    pthread_mutex_unlock(&lock);
    return table;
}

bool pair_table_has(const struct pair_table *table, struct span text)
{
    return text.size >= 2 && (uint8_t)*text.data >= FIRST_LEAD && pair_at(table, text.data)->size;
}

/* How many of STEP bytes are ASCII, before one that is not. */
static inline size_t ascii_in_step(const char *at)
{
    uint64_t low = load64(at) & EACH_BYTE(0x80), high = load64(at + 8) & EACH_BYTE(0x80);
    return low ? (size_t)__builtin_ctzll(low) / 8 : high ? 8 + (size_t)__builtin_ctzll(high) / 8 : STEP;
}

void pair_table_convert(const struct pair_table *table, struct span *in, struct room *out)
{
    const char *at = in->data, *end = at + in->size;
    char *to = out->data, *full = to + out->size;
    while (end - at >= STEP && full - to >= STEP) {
        if ((uint8_t)*at < FIRST_LEAD) {
            size_t plain = ascii_in_step(at);
            memcpy(to, at, STEP);
            at += plain, to += plain;
            continue;
        }
        const struct short_character *pair = pair_at(table, at);
        size_t size = pair->size;
        if (!size)
            break;
        memcpy(to, pair, sizeof *pair);
        at += 2, to += size;
    }
    *in = (struct span){at, (size_t)(end - at)};
    room_advance(out, (size_t)(to - out->data));
}
