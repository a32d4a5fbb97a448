#include "codec/encoding.h"

#include "base/memory.h"
#include "base/words.h"
#include "codec/pair_table.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define HIGH_BITS UINT64_C(0x8080808080808080)

/* The database's names, in lower case and without punctuation, where iconv lacks one or means something else
 * by it. The stops keep iconv from making a yen or won sign of a backslash, and from joining an accent to its
 * letter, as the database does neither. */
static const struct {
    const char *names, *name, *stops;
} DATABASE_NAMES[] = {
    {" sjis shiftjis mskanji win932 windows932 ", "CP932", NULL},
    {" shiftjis2004 ", "SHIFT_JISX0213", "\\~"},
    {" eucjp ", "EUC-JP-MS", NULL},
    {" eucjis2004 ", "EUC-JISX0213", NULL},
    {" euccn ", "EUC-CN", NULL},
    {" euckr ", "EUC-KR", NULL},
    {" euctw ", "EUC-TW", NULL},
    {" win936 windows936 ", "GBK", NULL},
    {" win949 windows949 ", "UHC", NULL},
    {" win950 windows950 ", "BIG5", NULL},
    {" johab ", "JOHAB", "\\"},
    {" win866 windows866 alt ", "CP866", NULL},
    {" win874 windows874 ", "CP874", NULL},
    {" win1250 windows1250 ", "CP1250", NULL},
    {" win1251 windows1251 win ", "CP1251", NULL},
    {" win1252 windows1252 ", "CP1252", NULL},
    {" win1253 windows1253 ", "CP1253", NULL},
    {" win1254 windows1254 ", "CP1254", NULL},
    {" win1255 windows1255 ", "CP1255", "\xc4\xc7\xc8\xc9\xcc\xcf\xd1\xd2"},
    {" win1256 windows1256 ", "CP1256", NULL},
    {" win1257 windows1257 ", "CP1257", NULL},
    {" win1258 windows1258 abc tcvn tcvn5712 vscii ", "CP1258", "\xcc\xd2\xde\xec\xf2"},
    {" koi8 koi8r ", "KOI8-R", NULL},
    {" koi8u ", "KOI8-U", NULL},
    {" iso88595 ", "ISO-8859-5", NULL},
    {" iso88596 ", "ISO-8859-6", NULL},
    {" iso88597 ", "ISO-8859-7", NULL},
    {" iso88598 ", "ISO-8859-8", NULL},
    {" latin9 ", "ISO-8859-15", NULL},
    {" utf8 unicode ", "UTF-8", NULL},
};

static struct text_encoding by_name(const char *name)
{
    char word[32] = " ";
    size_t size = 1;
    for (const char *at = name; *at && size < sizeof word - 2; at++) {
        if (isalnum((unsigned char)*at))
            word[size++] = (char)tolower((unsigned char)*at);
    }
    word[size] = ' ';
    for (size_t i = 0; i < COUNT_OF(DATABASE_NAMES); i++) {
        if (strstr(DATABASE_NAMES[i].names, word))
            return (struct text_encoding){.name = DATABASE_NAMES[i].name, .stops = DATABASE_NAMES[i].stops};
    }
    return (struct text_encoding){.name = name};
}

static iconv_t try_open(const char *to, const char *from)
{
    iconv_t converter = iconv_open(to, from);
    return (intptr_t)converter == -1 ? NULL : converter;
}

iconv_t converter_open(const char *to, const char *from)
{
    return allocated(try_open(to, from));
}

static int call(iconv_t converter, struct span *in, struct room *out)
{
    return iconv(converter, (char **)&in->data, &in->size, &out->data, &out->size) == SIZE_MAX ? errno : 0;
}

/* The second "a" has no byte order mark before it. */
static size_t unit_of(iconv_t back)
{
    char bytes[32];
    struct room room;
    for (int i = 0; i < 2; i++) {
        room = (struct room){bytes, sizeof bytes};
        call(back, &(struct span){"a", 1}, &room);
    }
    return MAX(sizeof bytes - room.size, (size_t)1);
}

/* A low byte that gives nothing by itself may shift to another state, as ESC does in ISO-2022-JP. */
static void try_low_bytes(struct text_encoding *encoding, iconv_t forward)
{
    encoding->is_stateless = encoding->keeps_ascii = true;
    for (int value = 0; value < 0x80; value++) {
        char byte = (char)value, bytes[32];
        struct room room = {bytes, sizeof bytes};
        int fault = call(forward, &(struct span){&byte, 1}, &room);
        encoding->keeps_ascii &= sizeof bytes - room.size == 1 && *bytes == byte;
        iconv(forward, NULL, NULL, &room.data, &room.size);
        encoding->is_stateless &= fault == EILSEQ || room.size < sizeof bytes;
    }
    encoding->keeps_ascii |= encoding->stops != NULL;
}

/* iconv takes //IGNORE and //TRANSLIT, which would change text in silence. */
static bool ask_iconv(const char *name, struct text_encoding *encoding)
{
    iconv_t forward = strchr(name, '/') ? NULL : try_open("UTF-8", encoding->name);
    iconv_t back = forward ? try_open(encoding->name, "UTF-8") : NULL;
    if (back) {
        encoding->unit = unit_of(back);
        encoding->is_stateless = true;
        if (encoding->unit == 1)
            try_low_bytes(encoding, forward);
        encoding->has_table =
            encoding->unit == 1 && !encoding->stops && byte_table_fill(&encoding->table, forward);
        if (encoding->keeps_ascii && encoding->is_stateless && !encoding->stops && !encoding->has_table)
            encoding->pairs = pair_table_of(encoding->name, forward);
        iconv_close(back);
    }
    if (forward)
        iconv_close(forward);
    return back != NULL;
}

/* Asking takes longer than converting a small file, so each thread remembers its last answer. */
bool encoding_find(const char *name, struct text_encoding *encoding)
{
    static _Thread_local char last_name[64];
    static _Thread_local struct text_encoding last;
    *encoding = by_name(name);
    if (*last_name && strcmp(name, last_name) == 0) {
        last.name = encoding->name;
        *encoding = last;
        return true;
    }
    if (!ask_iconv(name, encoding))
        return false;
    last = *encoding;
    snprintf(last_name, sizeof last_name, "%s", strlen(name) < sizeof last_name ? name : "");
    return true;
}

enum { UNITS_A_STEP = 16, STEP_BYTES = 2 * UNITS_A_STEP };

static inline bool is_ascii_step(const char *at, uint64_t not_ascii)
{
    return !((load64(at) | load64(at + 8) | load64(at + 16) | load64(at + 24)) & not_ascii);
}

size_t ascii_size(struct span text)
{
    size_t at = 0;
    while (at + STEP_BYTES <= text.size && is_ascii_step(text.data + at, HIGH_BITS))
        at += STEP_BYTES;
    while (at + 8 <= text.size && !(load64(text.data + at) & HIGH_BITS))
        at += 8;
    while (at < text.size && (unsigned char)text.data[at] < 0x80)
        at++;
    return at;
}

/* Up to a stop, or to so much ASCII that it pays to end the call. At least `least` bytes. */
static size_t run_size(const struct text_encoding *encoding, struct span text, size_t least)
{
    size_t at = least;
    if (encoding->stops) {
        while (at < text.size && !strchr(encoding->stops, text.data[at]))
            at++;
        return at;
    }
    while (at + 16 <= text.size && (load64(text.data + at) | load64(text.data + at + 8)) & HIGH_BITS)
        at += 4;
    return at + 16 <= text.size ? at : text.size;
}

/* That call would also make UTF-16 look for a byte order mark again. */
bool encoding_flush(const struct text_encoding *encoding, iconv_t converter, struct room *out)
{
    return encoding->unit > 1 || iconv(converter, NULL, NULL, &out->data, &out->size) != SIZE_MAX;
}

uint16_t encoding_settle_order(const struct text_encoding *encoding, iconv_t converter)
{
    char made[8] = {0};
    if (encoding->unit != 2 || call(converter, &(struct span){"a", 2}, &(struct room){made, sizeof made}))
        return 0;
    return *made == 'a' ? 0xff80 : strcmp(made, "\xe6\x84\x80") == 0 ? 0x80ff : 0; /* U+6100 */
}

/* Steps of ASCII only lose their zeros. iconv gets the rest, and the next unit, which may show a fault. */
static int convert_utf16(const struct text_encoding *encoding, iconv_t converter, struct span *in,
                         struct room *out)
{
    const uint64_t not_ascii = encoding->not_ascii * UINT64_C(0x0001000100010001);
    for (;;) {
        size_t done = 0, most = MIN(in->size / STEP_BYTES, out->size / UNITS_A_STEP) * UNITS_A_STEP;
        for (; done < most && is_ascii_step(in->data + 2 * done, not_ascii); done += UNITS_A_STEP) {
            uint16_t units[UNITS_A_STEP];
            char narrow[UNITS_A_STEP];
            memcpy(units, in->data + 2 * done, sizeof units);
            for (size_t i = 0; i < UNITS_A_STEP; i++)
                narrow[i] = (char)(units[i] | units[i] >> 8);
            memcpy(out->data + done, narrow, sizeof narrow);
        }
        *in = (struct span){in->data + 2 * done, in->size - 2 * done};
        room_advance(out, done);
        size_t size = STEP_BYTES, reach = MIN(in->size, 2 * out->size);
        while (size + STEP_BYTES <= reach && !is_ascii_step(in->data + size, not_ascii))
            size += STEP_BYTES;
        if (size + STEP_BYTES > reach)
            return call(converter, in, out);
        struct span run = {in->data, size + 2};
        int fault = call(converter, &run, out);
        *in = (struct span){run.data, in->size - (size_t)(run.data - in->data)};
        if (fault)
            return fault;
    }
}

/* Does what the table can. False if there is no room for what the converter holds back. */
static bool convert_pairs(const struct text_encoding *encoding, iconv_t converter, struct span *in,
                          struct room *out)
{
    if (!encoding->pairs || ((unsigned char)*in->data >= 0x80 && !pair_table_has(encoding->pairs, *in)))
        return true;
    if (!encoding_flush(encoding, converter, out))
        return false;
    pair_table_convert(encoding->pairs, in, out);
    return true;
}

int encoding_convert(const struct text_encoding *encoding, iconv_t converter, struct span *in,
                     struct room *out)
{
    if (encoding->has_table)
        return byte_table_convert(&encoding->table, in, out);
    if (encoding->not_ascii)
        return convert_utf16(encoding, converter, in, out);
    if (!encoding->keeps_ascii)
        return call(converter, in, out);
    for (size_t least = 1; in->size;) {
        if (least == 1 && !convert_pairs(encoding, converter, in, out))
            return E2BIG;
        if (!in->size)
            break;
        bool is_ascii = (unsigned char)*in->data < 0x80;
        if (((is_ascii || encoding->stops) && !encoding_flush(encoding, converter, out)) || !out->size)
            return E2BIG;
        struct span ahead = {in->data, MIN(in->size, MAX(out->size, least))};
        size_t size = is_ascii ? ascii_size(ahead) : run_size(encoding, ahead, least);
        struct span run = {in->data, is_ascii ? 0 : size};
        int fault = is_ascii ? 0 : call(converter, &run, out);
        if (is_ascii) {
            memcpy(out->data, in->data, size);
            room_advance(out, size);
        }
        bool has_more = size < in->size;
        *in = (struct span){in->data + size - run.size, in->size - size + run.size};
        if (fault && !(fault == EINVAL && has_more))
            return fault;
        least = run.size + 1; /* the run may have ended inside a character */
    }
    return 0;
}

/* No encoding has such bytes in the middle of a character, nor in a byte order mark or a surrogate. */
size_t encoding_next_start(const struct text_encoding *encoding, struct span text, size_t at)
{
    for (at -= at % encoding->unit; at + encoding->unit <= text.size; at += encoding->unit) {
        size_t low = 0;
        while (low < encoding->unit && (unsigned char)text.data[at + low] < '0')
            low++;
        if (low == encoding->unit)
            return at;
    }
    return text.size;
}
