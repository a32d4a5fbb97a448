#include "feed/text/header.h"

#include "base/memory.h"
#include "rows/walk.h"

#include <ctype.h>
#include <string.h>

static struct row split(const struct dialect *dialect, struct span text, char delimiter, size_t *ends,
                        size_t limit)
{
    struct walk walk;
    struct row row = {.field_ends = ends, .field_limit = limit};
    walk_start_rows(&walk, dialect, text.data, text.size, delimiter, 0);
    walk_row(&walk, &row);
    return row;
}

char header_guess_delimiter(const struct dialect *dialect, struct span row)
{
    char best = ',';
    size_t most = 1;
    for (const char *candidate = ",\t|;\x01\x1f\x1c\x1d\x1e\x07~^#@!$%&*:"; *candidate; candidate++) {
        size_t fields = split(dialect, row, *candidate, NULL, 0).fields;
        if (fields > most) {
            most = fields;
            best = *candidate;
        }
    }
    return best;
}

/* Writes the name at `out`, which has room for the field and a NUL. */
static const char *clean_name(const struct dialect *dialect, const char *at, const char *end, char *out)
{
    char *name = out;
    bool inside = false;
    for (; at < end; at++) {
        bool escapes = dialect->csv ? inside && at + 1 < end && (at[1] == dialect->quote || at[1] == *at)
                                    : at + 1 < end && !dialect_escape_is_off(dialect);
        if (*at == dialect->escape && escapes)
            *out++ = *++at;
        else if (dialect->csv && *at == dialect->quote)
            inside = !inside;
        else
            *out++ = *at;
    }
    while (out > name && isspace((unsigned char)out[-1]))
        out--;
    *out = '\0';
    return name + strspn(name, " \t");
}

static int by_text(const void *a, const void *b)
{
    return strcasecmp(((const struct header_name *)a)->text, ((const struct header_name *)b)->text);
}

void header_parse(struct header *header, const struct dialect *dialect, struct span row, char delimiter)
{
    size_t count = split(dialect, row, delimiter, NULL, 0).fields;
    size_t *ends = xcalloc(count, sizeof *ends);
    *header = (struct header){delimiter, count, xcalloc(count, sizeof *header->names), xmalloc(row.size + 1)};
    split(dialect, row, delimiter, ends, count);
    for (size_t i = 0, start = 0; i < count; start = ends[i++] + 1)
        header->names[i] = (struct header_name){
            clean_name(dialect, row.data + start, row.data + ends[i], header->storage + start), i};
    qsort(header->names, count, sizeof *header->names, by_text);
    free(ends);
}

void header_free(struct header *header)
{
    free(header->names);
    free(header->storage);
    *header = (struct header){0};
}

static const struct header_name *find(const struct header *header, const char *text)
{
    return bsearch(&(struct header_name){text, 0}, header->names, header->count, sizeof *header->names,
                   by_text);
}

static bool is_unique(const struct header *header, const struct header_name *name)
{
    return (name == header->names || by_text(name - 1, name)) &&
           (name == header->names + header->count - 1 || by_text(name, name + 1));
}

/* Some files start with a control record of counts and dates, which may coincide by chance. */
static bool is_only_figures(const char *text)
{
    return !text[strspn(text, "0123456789-.:/ ")];
}

static bool have_same_names(const struct header *first, const struct header *other)
{
    for (size_t i = 0; first->count == other->count && i < first->count; i++) {
        if (by_text(&first->names[i], &other->names[i]) != 0)
            return false;
    }
    return first->count == other->count;
}

const char *header_find_moved(const struct header *first, const struct header *other)
{
    bool same_names = have_same_names(first, other);
    for (const struct header_name *name = first->names; name < first->names + first->count; name++) {
        const struct header_name *twin = find(other, name->text);
        if (twin && twin->position != name->position && is_unique(first, name) && is_unique(other, twin) &&
            (same_names || !is_only_figures(name->text)))
            return name->text;
    }
    return NULL;
}

bool header_locate(const struct header *header, const struct string_list *wanted, const char *location,
                   size_t *positions, struct error *err)
{
    for (size_t i = 0; i < wanted->count; i++) {
        const struct header_name *name = find(header, wanted->items[i]);
        if (!name)
            return failure(
                err, "file %s has no column %s in its header; check columns=%s", location, wanted->items[i],
                header->count == 1 ? ", and give delimiter=, since the header seems to be one field" : "");
        if (!is_unique(header, name))
            return failure(err, "file %s has the column %s twice in its header; rename one", location,
                           name->text);
        positions[i] = name->position;
    }
    return true;
}
