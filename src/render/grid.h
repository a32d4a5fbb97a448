/* A faster join for rows with numbers or dictionary columns. Short cells are laid in a grid, each column at a
 * fixed place and filled out with NULs, which takes one move a cell whatever its size. One instruction then
 * squeezes the NULs out of 64 bytes. It needs AVX-512. Pure functions. */
#pragma once

#include "base/buffer.h"
#include "render/moves.h"

enum { GRID_CELL_LIMIT = 32 }; /* a cell in the grid is shorter */

/* What the grid needs to know of a column. All zeros is one that must stay out of it. */
struct grid_column {
    bool has_no_nul;
    /* If not NULL, the column has no spans. A cell is what is not NUL among its slot's first `longest` bytes.
     */
    const char *slots;
    size_t slot_size;        /* with indexes: 8, 16 or 32 */
    const uint32_t *indexes; /* NULL if each row has a slot of its own */
};

/* The others may be called only if this is true. */
bool grid_is_usable(struct span delimiter, struct span row_end);

/* As join_cells, with a grid_column for each of the tile's one or more. */
void grid_join(const struct tile *tile, const struct grid_column *columns, struct buffer *scratch, char *text,
               size_t *ends);

/* Sets out[row] to the next of the indexes where the level is `present`, and to `filler` elsewhere. */
void grid_spread(const uint32_t *indexes, const uint8_t *levels, uint8_t present, size_t rows,
                 uint32_t filler, uint32_t *out);
