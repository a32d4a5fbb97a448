#include "render/grid.h"

#include "base/memory.h"
#include "base/words.h"

#if defined __x86_64__
#include "render/moves_avx512.h"

enum { PART = 64, MOST_HELD = 4 };

/* A row is joined from these: a column that stays out of the grid, or else PART bytes of its line there. */
struct row_part {
    const struct span *cells;
    size_t offset;
};

struct grid {
    struct row_part *parts;
    size_t part_count;
    size_t *offsets; /* for each column, in a line; SIZE_MAX if it stays out */
    size_t line_size;
    char *kept, *added; /* a line each: 0xff where cells lie, and the delimiters between them */
    char *lines;
};

bool grid_is_usable(struct span delimiter, struct span row_end)
{
    return delimiter.size == 1 && *delimiter.data && row_end.size <= sizeof(uint64_t) && has_avx512();
}

static size_t move_size(const struct tile *tile, const struct grid_column *columns, size_t column)
{
    size_t longest = tile->longest[column];
    return columns[column].indexes                 ? columns[column].slot_size
           : longest > 16                          ? 32
           : longest > 8 || !columns[column].slots ? 16
                                                   : 8;
}

/* How many columns from `first` on go into the grid together. Only slots make that pay. */
static size_t run_length(const struct tile *tile, const struct grid_column *columns, size_t first)
{
    size_t end = first;
    bool pays = false;
    for (; end < tile->width && columns[end].has_no_nul && tile->longest[end] < GRID_CELL_LIMIT; end++)
        pays |= columns[end].slots != NULL;
    return pays ? end - first : 0;
}

static void place_columns(struct grid *grid, const struct tile *tile, const struct grid_column *columns)
{
    for (size_t column = 0, offset = 0; column < tile->width;) {
        size_t end = column + run_length(tile, columns, column), start = offset;
        if (end == column) {
            grid->parts[grid->part_count++] = (struct row_part){tile->cells + column * tile->stride, 0};
            grid->offsets[column++] = SIZE_MAX;
        }
        for (; column < end; offset += tile->longest[column++] + 1) {
            grid->offsets[column] = offset;
            grid->line_size = MAX(grid->line_size, offset + move_size(tile, columns, column));
        }
        for (; start < offset; start += PART)
            grid->parts[grid->part_count++] = (struct row_part){.offset = start};
        offset = start;
        grid->line_size = roundup(MAX(grid->line_size, offset), (size_t)PART);
    }
}

static AVX512 struct grid plan(const struct tile *tile, const struct grid_column *columns,
                               struct buffer *scratch)
{
    size_t lists = tile->width * (sizeof(struct row_part) + sizeof(size_t));
    struct grid grid = {.parts = (void *)buffer_reserve(scratch, lists)};
    grid.offsets = (void *)(grid.parts + tile->width);
    place_columns(&grid, tile, columns);
    grid.parts = (void *)buffer_reserve(scratch, lists + PART + (2 + tile->rows) * grid.line_size);
    grid.offsets = (void *)(grid.parts + tile->width);
    grid.kept = scratch->data + lists + -(uintptr_t)(scratch->data + lists) % PART;
    grid.added = grid.kept + grid.line_size;
    grid.lines = grid.added + grid.line_size;
    memset(grid.kept, 0, 2 * grid.line_size);
    for (size_t i = 0; i < tile->width; i++) {
        if (grid.offsets[i] == SIZE_MAX)
            continue;
        _mm256_mask_storeu_epi8(grid.kept + grid.offsets[i], _bzhi_u32(~0U, (unsigned)tile->longest[i]),
                                _mm256_set1_epi8(-1));
        grid.added[grid.offsets[i] + tile->longest[i]] = *tile->delimiter.data;
    }
    return grid;
}

/* A move may run past its column; the next one is laid later, over the excess. */
ALWAYS_INLINE AVX512 void lay_slots(char *out, size_t line_size, struct grid_column column, size_t rows,
                                    size_t size)
{
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++, out += line_size)
        memcpy(out, column.slots + column.indexes[row] * size, size);
}

ALWAYS_INLINE AVX512 void lay_own_slots(char *out, size_t line_size, struct grid_column column, size_t rows,
                                        size_t size)
{
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++, out += line_size)
        memcpy(out, column.slots + row * column.slot_size, size);
}

ALWAYS_INLINE AVX512 void lay_spans(char *out, size_t line_size, const struct span *cells, size_t rows,
                                    size_t size)
{
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++, out += line_size) {
        uint32_t bytes = _bzhi_u32(~0U, (unsigned)cells[row].size);
        if (size == 16)
            _mm_storeu_si128((void *)out, _mm_maskz_loadu_epi8((__mmask16)bytes, cells[row].data));
        else
            _mm256_storeu_si256((void *)out, _mm256_maskz_loadu_epi8(bytes, cells[row].data));
    }
}

ALWAYS_INLINE AVX512 void lay_by(size_t size, const struct grid *grid, const struct tile *tile,
                                 const struct grid_column *columns, size_t column)
{
    char *out = grid->lines + grid->offsets[column];
    if (columns[column].indexes)
        lay_slots(out, grid->line_size, columns[column], tile->rows, size);
    else if (columns[column].slots)
        lay_own_slots(out, grid->line_size, columns[column], tile->rows, size);
    else
        lay_spans(out, grid->line_size, tile->cells + column * tile->stride, tile->rows, size);
}

static AVX512 void lay_column(const struct grid *grid, const struct tile *tile,
                              const struct grid_column *columns, size_t column)
{
    size_t size = move_size(tile, columns, column);
    if (size == 8)
        lay_by(8, grid, tile, columns, column);
    else if (size == 16)
        lay_by(16, grid, tile, columns, column);
    else
        lay_by(32, grid, tile, columns, column);
}

/* All that the loop over rows needs of a part. */
struct held_part {
    __m512i kept, added;
    struct row_part part;
};

ALWAYS_INLINE AVX512 struct held_part hold(const struct grid *grid, struct row_part part, __m512i delimiters)
{
    if (part.cells)
        return (struct held_part){.added = delimiters, .part = part};
    return (struct held_part){_mm512_load_si512(grid->kept + part.offset),
                              _mm512_load_si512(grid->added + part.offset), part};
}

ALWAYS_INLINE AVX512 char *join_part(char *out, struct held_part held, const char *line, size_t row)
{
    if (held.part.cells)
        return move_cell(out, held.part.cells[row], SIZE_MAX, held.added);
    __m512i bytes = (_mm512_load_si512(line + held.part.offset) & held.kept) | held.added;
    return store_kept(out, bytes, _mm512_test_epi8_mask(bytes, bytes));
}

/* A squeeze is slow to finish, and the processor looks only so far ahead. So the first `count` parts are held
 * in registers, which leaves few instructions between one squeeze and the next. */
ALWAYS_INLINE AVX512 void join_holding(size_t count, struct grid grid, struct tile tile, char *text,
                                       size_t *ends)
{
    const __m512i delimiters = _mm512_set1_epi8(*tile.delimiter.data);
    struct held_part held[MOST_HELD];
    uint64_t row_end = 0;
    memcpy(&row_end, tile.row_end.data, tile.row_end.size);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        held[i] = hold(&grid, grid.parts[i], delimiters);
    char *out = text;
    for (size_t row = 0; row < tile.rows; row++, grid.lines += grid.line_size) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            out = join_part(out, held[i], grid.lines, row);
        for (size_t i = count; count == MOST_HELD && i < grid.part_count; i++)
            out = join_part(out, hold(&grid, grid.parts[i], delimiters), grid.lines, row);
        store64(out - 1, row_end);
        out += tile.row_end.size - 1;
        ends[row] = (size_t)(out - text);
    }
}

/* Not inlined, so that it has the registers to itself. */
__attribute__((noinline)) static AVX512 void join_rows(const struct grid *grid, const struct tile *tile,
                                                       char *text, size_t *ends)
{
    if (grid->part_count == 1)
        join_holding(1, *grid, *tile, text, ends);
    else if (grid->part_count == 2)
        join_holding(2, *grid, *tile, text, ends);
    else if (grid->part_count == 3)
        join_holding(3, *grid, *tile, text, ends);
    else
        join_holding(MOST_HELD, *grid, *tile, text, ends);
}

AVX512 void grid_join(const struct tile *shared, const struct grid_column *columns, struct buffer *scratch,
                      char *text, size_t *ends)
{
    const struct tile tile = *shared;
    const struct grid grid = plan(&tile, columns, scratch);
    for (size_t i = 0; i < tile.width; i++) {
        if (grid.offsets[i] != SIZE_MAX)
            lay_column(&grid, &tile, columns, i);
    }
    join_rows(&grid, &tile, text, ends);
}

AVX512 void grid_spread(const uint32_t *indexes, const uint8_t *levels, uint8_t present, size_t rows,
                        uint32_t filler, uint32_t *out)
{
    for (size_t row = 0; row < rows; row += 16) {
        __mmask16 within = (__mmask16)_bzhi_u32(~0U, (unsigned)MIN(rows - row, (size_t)16));
        __mmask16 has_value = _mm_mask_cmpeq_epi8_mask(within, _mm_maskz_loadu_epi8(within, levels + row),
                                                       _mm_set1_epi8((char)present));
        _mm512_mask_storeu_epi32(
            out + row, within,
            _mm512_mask_expandloadu_epi32(_mm512_set1_epi32((int)filler), has_value, indexes));
        indexes += __builtin_popcount(has_value);
    }
}
#else
bool grid_is_usable(struct span delimiter, struct span row_end)
{
    (void)delimiter, (void)row_end;
    return false;
}

void grid_join(const struct tile *tile, const struct grid_column *columns, struct buffer *scratch, char *text,
               size_t *ends)
{
    (void)tile, (void)columns, (void)scratch, (void)text, (void)ends;
    abort();
}

void grid_spread(const uint32_t *indexes, const uint8_t *levels, uint8_t present, size_t rows,
                 uint32_t filler, uint32_t *out)
{
    (void)indexes, (void)levels, (void)present, (void)rows, (void)filler, (void)out;
    abort();
}
#endif
