#include "codec/pair_table.h"

#include "base/memory.h"
#include "base/words.h"

#include <errno.h>
#include <pthread.h>
#include <strings.h>

enum { MOST_TABLES = 16, FIRST_LEAD = 0x80, STEP = 16 };

struct pair {
    char bytes[3];
    uint8_t size; /* 0 if it is left to iconv */
};

struct pair_table {
    char *name;
    struct pair pairs[256 - FIRST_LEAD][256];
};

static const struct pair *pair_at(const struct pair_table *table, const char *text)
{
    return &table->pairs[(uint8_t)text[0] - FIRST_LEAD][(uint8_t)text[1]];
}

/* Returns 0 or errno. The pair stays empty unless the bytes gave a short text, and all of it at once. */
static int ask(iconv_t forward, char *bytes, size_t size, struct pair *pair)
{
    char made[32];
    struct room room = {made, sizeof made};
    int fault = iconv(forward, &bytes, &size, &room.data, &room.size) == SIZE_MAX ? errno : 0;
    size_t made_size = sizeof made - room.size;
    iconv(forward, NULL, NULL, &room.data, &room.size);
    if (!fault && made_size <= sizeof pair->bytes && made_size == sizeof made - room.size)
        memcpy(pair->bytes, made, pair->size = (uint8_t)made_size);
    return fault;
}

static struct pair_table *make_table(const char *name, iconv_t forward)
{
    struct pair_table *table = NULL;
    for (int lead = FIRST_LEAD; lead < 256; lead++) {
        if (ask(forward, &(char){(char)lead}, 1, &(struct pair){0}) != EINVAL)
            continue;
        table = table ? table : NEW(struct pair_table);
        for (int trail = 0; trail < 256; trail++)
            ask(forward, (char[]){(char)lead, (char)trail}, 2, &table->pairs[lead - FIRST_LEAD][trail]);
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
        const struct pair *pair = pair_at(table, at);
        size_t size = pair->size;
        if (!size)
            break;
        memcpy(to, pair, sizeof *pair);
        at += 2, to += size;
    }
    *in = (struct span){at, (size_t)(end - at)};
    room_advance(out, (size_t)(to - out->data));
}
