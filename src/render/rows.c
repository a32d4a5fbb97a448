/* Works in tiles that fit the cache: makes the cells of a few rows a column at a time, and then
 * joins them a row at a time, in moves of a fixed size. */
#include "render/cells.h"

#include "base/memory.h"

enum { TILE_CELLS = 2048, FEWEST_ROWS = 16, SHORT_MOVE = 16 };

struct renderer {
    struct cell_maker maker;
    size_t width, tile_rows;
    struct cell_column *columns;
    struct span *spans; /* tile_rows for each column */
    bool *is_short;     /* for each column, in this tile */
};

struct renderer *renderer_new(const struct row_format *format, const struct constant *constants)
{
    struct renderer *renderer = NEW(struct renderer);
    size_t width = format->as_object ? 1 : format->output_count;
    size_t cells_a_row = MAX(format->output_count, (size_t)4);
    /* Odd, so that the columns of a row do not all fall into one set of the cache. */
    size_t tile_rows = MAX(TILE_CELLS / cells_a_row, (size_t)FEWEST_ROWS) | 1;
    *renderer = (struct renderer){.maker = cell_maker_of(format, constants),
                                  .width = width,
                                  .tile_rows = tile_rows,
                                  .columns = xcalloc(width, sizeof(struct cell_column)),
                                  .spans = xmalloc(width * tile_rows * sizeof(struct span)),
                                  .is_short = xmalloc(width)};
    for (size_t i = 0; i < width; i++)
        renderer->columns[i].cells.spans = renderer->spans + i * tile_rows;
    return renderer;
}

void renderer_free(struct renderer *renderer)
{
    for (size_t i = 0; i < renderer->width; i++)
        cell_column_free(&renderer->columns[i]);
    cell_maker_free(&renderer->maker);
    free(renderer->columns);
    free(renderer->spans);
    free(renderer->is_short);
    free(renderer);
}

/* No less than the tile's text will take. */
static size_t tile_size(const struct renderer *renderer, size_t rows)
{
    const struct style *style = renderer->maker.format->style;
    size_t total = rows * (renderer->width * style->delimiter_size + style->row_end.size);
    for (size_t i = 0; i < renderer->width; i++) {
        const struct cells *cells = &renderer->columns[i].cells;
        renderer->is_short[i] = cells->longest <= SHORT_MOVE;
        if (cells->longest <= PADDING)
            total += rows * cells->longest;
        for (size_t row = 0; cells->longest > PADDING && row < rows; row++)
            total += cells->spans[row].size;
    }
    return total;
}

/* Each move may run past its cell; what follows is written later, over the excess. */
static char *join_row(const struct renderer *renderer, const struct span *cell, char *out)
{
    const struct style *style = renderer->maker.format->style;
    const size_t stride = renderer->tile_rows, delimiter_size = style->delimiter_size;
    const uint64_t delimiter = load64(style->delimiter);
    const bool *is_short = renderer->is_short, *end = is_short + renderer->width;
    for (; is_short < end; is_short++, cell += stride) {
        struct span text = *cell;
        if (*is_short)
            memcpy(out, text.data, SHORT_MOVE);
        else if (text.size <= PADDING)
            memcpy(out, text.data, PADDING);
        else
            memcpy(out, text.data, text.size);
        store64(out + text.size, delimiter);
        out += text.size + delimiter_size;
    }
    out -= renderer->width ? delimiter_size : 0;
    *out = *style->row_end.data;
    if (style->row_end.size > 1)
        memcpy(out, style->row_end.data, style->row_end.size);
    return out + style->row_end.size;
}

static bool render_tile(struct renderer *renderer, size_t rows, struct buffer *text, uint32_t *ends,
                        struct render_fault *fault)
{
    const struct row_format *format = renderer->maker.format;
    if (format->as_object && !make_objects(&renderer->maker, rows, renderer->columns, fault))
        return false;
    for (size_t i = 0; !format->as_object && i < renderer->width; i++) {
        if (!make_cells(&renderer->maker, &format->outputs[i], rows, &renderer->columns[i], fault))
            return false;
    }
    char *out = buffer_reserve(text, tile_size(renderer, rows) + PADDING);
    for (size_t row = 0; row < rows; row++) {
        char *end = join_row(renderer, renderer->spans + row, out);
        if ((size_t)(end - out) > format->max_row || end - text->data > UINT32_MAX) {
            *fault = (struct render_fault){.row = row};
            return false;
        }
        ends[row] = (uint32_t)(end - text->data);
        out = end;
    }
    text->size = (size_t)(out - text->data);
    return true;
}

bool render_batch(struct renderer *renderer, const struct batch *batch, struct buffer *text, uint32_t *ends,
                  struct render_fault *fault)
{
    cell_maker_start(&renderer->maker, batch);
    for (size_t first = 0; first < batch->rows; first += renderer->tile_rows) {
        if (!render_tile(renderer, MIN(batch->rows - first, renderer->tile_rows), text, ends + first,
                         fault)) {
            fault->row += first;
            return false;
        }
    }
    return true;
}
