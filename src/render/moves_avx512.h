/* What the parts of rendering that use AVX-512 share. */
#pragma once

#include "base/avx512.h"
#include "base/dialect.h"
#include "base/error.h"

#include <stdint.h>

/* A masked load leaves delimiters behind the cell, so one store writes both. */
ALWAYS_INLINE AVX512 char *move_cell(char *out, struct span cell, size_t longest, __m512i delimiters)
{
    if (longest < 32) {
        _mm256_storeu_si256((void *)out,
                            _mm256_mask_loadu_epi8(_mm512_castsi512_si256(delimiters),
                                                   _bzhi_u32(~0U, (unsigned)cell.size), cell.data));
        return out + cell.size + 1;
    }
    for (; cell.size >= 64; cell = (struct span){cell.data + 64, cell.size - 64}, out += 64)
        _mm512_storeu_si512(out, _mm512_loadu_si512(cell.data));
    _mm512_storeu_si512(
        out, _mm512_mask_loadu_epi8(delimiters, _bzhi_u64(~UINT64_C(0), (unsigned)cell.size), cell.data));
    return out + cell.size + 1;
}
