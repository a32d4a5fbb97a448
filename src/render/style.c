#include "render/style.h"

#include <string.h>
#include <strings.h>

/* All that a number, boolean, date, time, interval or UUID is spelled with. */
static const char NUMBER_BYTES[] = "0123456789+-.: abcdefimnostyBCIN";

static void add_special(struct style *style, char byte)
{
    if (!memchr(style->special.bytes, byte, style->special.count))
        style->special.bytes[style->special.count++] = byte;
    style->spares_numbers &= !byte || !strchr(NUMBER_BYTES, byte);
}

/* A longer delimiter or row end cannot appear where its first byte does not. */
static void find_specials(struct style *style, const char *null)
{
    style->spares_numbers = !*null || null[strspn(null, NUMBER_BYTES)];
    add_special(style, '\n');
    add_special(style, '\r');
    add_special(style, *style->row_end.data);
    if (style->delimiter_size)
        add_special(style, *style->delimiter);
    if (style->has_escape)
        add_special(style, style->escape);
    /* The database looks for its end marker, \. , whatever the escape is; in CSV only at a row's start. */
    add_special(style, style->csv ? style->quote : '\\');
    if (style->csv && (*style->delimiter == '.' || *style->delimiter == '\\'))
        add_special(style, *style->delimiter == '.' ? '\\' : '.');
}

static bool check(const struct dialect *dialect, const char *delimiter, const char *null, struct error *err)
{
    char guard = dialect->csv ? dialect->quote : dialect_escape_is_off(dialect) ? '\n' : dialect->escape;
    if (strlen(delimiter) > DELIMITER_LIMIT || strlen(null) > NULL_LIMIT)
        return refuse(err, STATUS_BAD_REQUEST, "bad option: delimiter has at most %d bytes, and null %d",
                      DELIMITER_LIMIT, NULL_LIMIT);
    if (strpbrk(delimiter, "\r\n") || (guard && strchr(delimiter, guard)))
        return refuse(err, STATUS_BAD_REQUEST,
                      "bad option: delimiter cannot hold a line end or the table's %s",
                      dialect->csv ? "quote" : "escape");
    if (strpbrk(null, "\r\n") || (*delimiter && strstr(null, delimiter)) || strcmp(null, "\\.") == 0 ||
        (dialect->csv && guard && strchr(null, guard)))
        return refuse(
            err, STATUS_BAD_REQUEST,
            "bad option: null cannot be \\. or hold a line end, the delimiter or the table's quote");
    return true;
}

bool style_init(struct style *style, const struct dialect *dialect, const char *delimiter, const char *null,
                struct error *err)
{
    if (!delimiter)
        delimiter = dialect->csv ? "," : "\t";
    else if (strcasecmp(delimiter, "off") == 0)
        delimiter = "";
    if (!null)
        null = dialect->csv ? "" : "\\N";
    if (!check(dialect, delimiter, null, err))
        return false;
    *style = (struct style){.csv = dialect->csv,
                            .has_escape = !dialect_escape_is_off(dialect),
                            .quote = dialect->quote,
                            .escape = dialect->escape,
                            .delimiter_size = strlen(delimiter),
                            .null_size = strlen(null),
                            .row_end = dialect_row_end(dialect)};
    memcpy(style->delimiter, delimiter, style->delimiter_size);
    memcpy(style->null, null, style->null_size);
    find_specials(style, null);
    return true;
}

struct style style_within_json(const struct style *style)
{
    struct style inner = *style;
    inner.is_within_json = true;
    inner.null_size = (size_t)(stpcpy(inner.null, "null") - inner.null);
    if (style->csv) {
        inner.special.count = 0;
        inner.spares_numbers = true;
        add_special(&inner, style->quote);
        add_special(&inner, style->escape);
    }
    return inner;
}
