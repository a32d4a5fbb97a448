/* Works in tiles that fit the cache: makes the cells of a few rows a column at a time, and then joins them
 * a row at a time. A wide table goes in bands of columns, whose joined text is then the cells of its rows. */
#include "render/cells.h"

#include "base/memory.h"
#include "base/uncached.h"
#include "render/moves.h"

enum { TILE_CELLS = 2048, FEWEST_ROWS = 48, BAND_WIDTH = 24, WIDE_TABLE = 64 };

#define STAGED_LIMIT (256 * KIB) /* more would not stay in the cache */

/* Columns that are joined together. */
struct column_set {
    size_t width;
    struct cell_column *columns;
    struct span *spans; /* tile_rows for each column */
    size_t *longest;
    struct grid_column *grid;
};

/* A row that is an object has a column for each value, and one for the text before, between and after. */
struct renderer {
    struct cell_maker maker;
    size_t tile_rows, *ends;
    struct span delimiter;
    struct column_set row, band; /* the band has no width unless the table is wide */
    struct render_fault name_fault;
    struct buffer grid, staged;
    bool is_uncached;
};

/* In CSV an object is quoted as a whole, outside what is guarded. */
static void enclose(struct renderer *renderer, struct cell_column *column, bool is_first, bool is_last)
{
    struct buffer whole = {0};
    buffer_append(&whole, &renderer->maker.style.quote, is_first);
    buffer_append(&whole, column->cells.spans->data, column->cells.spans->size);
    buffer_append(&whole, &renderer->maker.style.quote, is_last);
    buffer_reserve(&whole, PADDING);
    buffer_free(&column->text);
    column->text = whole;
    for (size_t row = 0; row < renderer->tile_rows; row++)
        column->cells.spans[row] = (struct span){whole.data, column->cells.longest = whole.size};
}

static void make_names(struct renderer *renderer)
{
    const struct row_format *format = renderer->maker.format;
    for (size_t i = 0; i <= format->output_count && !renderer->name_fault.cause; i++) {
        struct cell_column *column = &renderer->row.columns[2 * i];
        const char *name = i < format->output_count ? format->outputs[i].name : NULL;
        buffer_append(&column->text, i ? "," : "{", !i || name);
        if (name)
            append_json_string(&column->text, (struct span){name, strlen(name)});
        buffer_append(&column->text, name ? ":" : "}", 1);
        renderer->name_fault =
            (struct render_fault){0, name, make_same_cells(&renderer->maker, renderer->tile_rows, column)};
        if (format->style->csv && (!i || !name))
            enclose(renderer, column, !i, !name);
    }
}

static struct column_set column_set_of(size_t width, size_t tile_rows)
{
    struct column_set set = {width, xcalloc(width, sizeof *set.columns),
                             xmalloc(width * tile_rows * sizeof *set.spans),
                             xcalloc(width, sizeof *set.longest), xcalloc(width, sizeof *set.grid)};
    for (size_t i = 0; i < width; i++)
        set.columns[i].cells.spans = set.spans + i * tile_rows;
    return set;
}

static void column_set_free(struct column_set *set)
{
    for (size_t i = 0; i < set->width; i++)
        cell_column_free(&set->columns[i]);
    free(set->columns);
    free(set->spans);
    free(set->longest);
    free(set->grid);
}

struct renderer *renderer_new(const struct row_format *format, const struct constant *constants,
                              bool is_for_later)
{
    struct renderer *renderer = NEW(struct renderer);
    size_t width = format->as_object ? 2 * format->output_count + 1 : format->output_count;
    size_t band = width > WIDE_TABLE && !format->as_object ? BAND_WIDTH : 0;
    /* Odd, so that the columns of a row do not all fall into one set of the cache. */
    size_t tile_rows = MAX(TILE_CELLS / MAX(band ? band : width, (size_t)4), (size_t)FEWEST_ROWS) | 1;
    *renderer = (struct renderer){
        .maker = cell_maker_of(format, constants),
        .tile_rows = tile_rows,
        .ends = xmalloc(tile_rows * sizeof(size_t)),
        .delimiter = {format->style->delimiter, format->as_object ? 0 : format->style->delimiter_size},
        .row = column_set_of(band ? (width + band - 1) / band : width, tile_rows),
        .band = column_set_of(band, tile_rows),
        .is_uncached = is_for_later && uncached_pays()};
    renderer->maker.uses_grid = grid_is_usable(renderer->delimiter, format->style->row_end);
    if (format->as_object)
        make_names(renderer);
    return renderer;
}

void renderer_free(struct renderer *renderer)
{
    if (renderer->is_uncached)
        uncached_flush();
    column_set_free(&renderer->row);
    column_set_free(&renderer->band);
    cell_maker_free(&renderer->maker);
    free(renderer->ends);
    buffer_free(&renderer->grid);
    buffer_free(&renderer->staged);
    free(renderer);
}

/* No less than the text of a tile's rows. */
static size_t most_text(const struct tile *tile)
{
    size_t most = tile->rows * (tile->width * tile->delimiter.size + tile->row_end.size);
    for (size_t i = 0; i < tile->width; i++) {
        if (tile->longest[i] <= PADDING)
            most += tile->rows * tile->longest[i];
        for (size_t row = 0; tile->longest[i] > PADDING && row < tile->rows; row++)
            most += tile->cells[i * tile->stride + row].size;
    }
    return most;
}

/* Appends the rows of a set's first `width` columns, and sets the renderer's ends, counted from the first. */
static void join(struct renderer *renderer, struct column_set *set, size_t width, size_t rows,
                 struct span row_end, struct buffer *text)
{
    bool needs_grid = false;
    for (size_t i = 0; i < width; i++) {
        set->longest[i] = set->columns[i].cells.longest;
        set->grid[i] = set->columns[i].grid;
        needs_grid |= set->grid[i].slots != NULL;
    }
    struct tile tile = {set->spans,          rows,   renderer->tile_rows, set->longest, width,
                        renderer->delimiter, row_end};
    size_t most = most_text(&tile) + PADDING;
    bool is_staged = renderer->is_uncached && set == &renderer->row && most <= STAGED_LIMIT;
    char *end = buffer_reserve(text, most), *out = is_staged ? buffer_reserve(&renderer->staged, most) : end;
    if (needs_grid)
        grid_join(&tile, set->grid, &renderer->grid, out, renderer->ends);
    else
        join_cells(&tile, out, renderer->ends);
    if (is_staged)
        uncached_copy(end, out, renderer->ends[rows - 1]);
    text->size += renderer->ends[rows - 1];
}

static bool make_band(struct renderer *renderer, size_t index, size_t rows, struct render_fault *fault)
{
    const struct row_format *format = renderer->maker.format;
    struct cell_column *joined = &renderer->row.columns[index];
    size_t first = index * renderer->band.width,
           width = MIN(format->output_count - first, renderer->band.width);
    for (size_t i = 0; i < width; i++) {
        if (!make_cells(&renderer->maker, &format->outputs[first + i], rows, &renderer->band.columns[i],
                        fault))
            return false;
    }
    joined->text.size = 0;
    join(renderer, &renderer->band, width, rows, (struct span){"", 0}, &joined->text);
    joined->cells.longest = joined->text.size;
    for (size_t row = 0, start = 0; row < rows; start = renderer->ends[row++])
        joined->cells.spans[row] = (struct span){joined->text.data + start, renderer->ends[row] - start};
    return true;
}

static bool make_tile(struct renderer *renderer, size_t rows, struct render_fault *fault)
{
    const struct row_format *format = renderer->maker.format;
    bool ok = !(*fault = renderer->name_fault).cause;
    for (size_t i = 0; ok && renderer->band.width && i < renderer->row.width; i++)
        ok = make_band(renderer, i, rows, fault);
    for (size_t i = 0; ok && !renderer->band.width && i < format->output_count; i++)
        ok = make_cells(&renderer->maker, &format->outputs[i], rows,
                        &renderer->row.columns[format->as_object ? 2 * i + 1 : i], fault);
    return ok;
}

static bool render_tile(struct renderer *renderer, size_t rows, struct buffer *text, uint32_t *ends,
                        struct render_fault *fault)
{
    const struct row_format *format = renderer->maker.format;
    size_t before = text->size;
    if (!make_tile(renderer, rows, fault))
        return false;
    join(renderer, &renderer->row, renderer->row.width, rows, format->style->row_end, text);
    const size_t *own = renderer->ends;
    bool may_be_long = own[rows - 1] > format->max_row || text->size > UINT32_MAX;
    for (size_t row = 0, start = 0; may_be_long && row < rows; start = own[row++]) {
        if (own[row] - start > format->max_row || before + own[row] > UINT32_MAX) {
            *fault = (struct render_fault){.row = row};
            return false;
        }
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++)
        ends[row] = (uint32_t)(before + own[row]);
    return true;
}

bool render_batch(struct renderer *renderer, const struct batch *batch, struct buffer *text, uint32_t *ends,
                  struct render_fault *fault)
{
    cell_maker_start(&renderer->maker, batch);
    for (size_t first = 0; first < batch->rows; first += renderer->tile_rows) {
        renderer->maker.first_row = first;
        if (!render_tile(renderer, MIN(batch->rows - first, renderer->tile_rows), text, ends + first,
                         fault)) {
            fault->row += first;
            return false;
        }
    }
    return true;
}
