#include "parquet/statistics.h"

#include "parquet/encoding.h"
#include "parquet/julian.h"
#include "parquet/thrift.h"

#include <math.h>

enum { BOUND_LIMIT = 4096 };

struct claims {
    struct span old_max, old_min, max, min; /* data is NULL where there is none */
    int64_t nulls, nans;
};

static bool parse_claims(struct span bytes, struct claims *claims)
{
    struct span *const BOUNDS[] = {NULL, &claims->old_max, &claims->old_min, NULL,
                                   NULL, &claims->max,     &claims->min};
    struct thrift in = thrift_of(bytes);
    *claims = (struct claims){.nulls = -1, .nans = -1};
    for (struct member member = {0}; thrift_next(&in, &member);) {
        if ((size_t)member.id < COUNT_OF(BOUNDS) && BOUNDS[member.id])
            *BOUNDS[member.id] = thrift_binary(&in, member);
        else if (member.id == 3 || member.id == 9)
            *(member.id == 3 ? &claims->nulls : &claims->nans) = thrift_integer(&in, member);
        else
            thrift_skip(&in, member);
    }
    return !in.failed;
}

static bool order_holds(const struct leaf *leaf, enum column_order order)
{
    if (leaf->physical == PHYSICAL_INT96)
        return order == ORDER_OF_INT96;
    if (order == ORDER_IEEE_754)
        return type_is_float(&leaf->type);
    return order == ORDER_OF_TYPE && leaf->type.kind != KIND_INTERVAL;
}

/* The deprecated bounds compare as signed numbers, whatever the type. */
static bool old_order_holds(const struct leaf *leaf)
{
    return !leaf->type.in_bytes && leaf->type.kind != KIND_UNSIGNED && leaf->type.kind != KIND_HALF;
}

static bool take_bound(struct span claim, const struct leaf *leaf, struct datum *bound, char *storage)
{
    const struct type *type = &leaf->type;
    bool may_be_cut = type_is_text(type) || type->kind == KIND_BINARY;
    if (!claim.data || claim.size > (type->kind == KIND_DECIMAL ? DECIMAL_BYTES_LIMIT : BOUND_LIMIT) ||
        (!may_be_cut && (type->size ? claim.size != type->size : !claim.size)))
        return false;
    if (type->in_bytes) {
        bound->bytes = (struct span){memcpy(storage, claim.data, claim.size), claim.size};
    } else {
        uint64_t bits = 0;
        memcpy(&bits, claim.data, claim.size);
        bound->number = widen(type, bits);
    }
    return !type->is_julian || !julian_shift(type, *bound);
}

static bool is_nan(const struct leaf *leaf, struct datum bound)
{
    return type_is_float(&leaf->type) && isnan(float_value(&leaf->type, bound.number));
}

struct statistics *statistics_parse(struct span bytes, const struct leaf *leaf, enum column_order order,
                                    uint64_t rows)
{
    struct claims claims;
    if (!parse_claims(bytes, &claims))
        return NULL;
    if (!order_holds(leaf, order) || (!claims.min.data && !claims.max.data)) {
        claims.min = old_order_holds(leaf) ? claims.old_min : (struct span){0};
        claims.max = old_order_holds(leaf) ? claims.old_max : (struct span){0};
    }
    size_t min_room = MIN(claims.min.size, (size_t)BOUND_LIMIT),
           max_room = MIN(claims.max.size, (size_t)BOUND_LIMIT);
    struct statistics *known = xcalloc(1, sizeof *known + min_room + max_room);
    known->has_min = take_bound(claims.min, leaf, &known->min, known->bytes);
    known->has_max = take_bound(claims.max, leaf, &known->max, known->bytes + min_room);
    /* Some writers leave a count of 0 where they did not count, but then they give no bounds either. */
    known->has_no_null = !leaf->max_definition || (claims.nulls == 0 && known->has_min);
    known->has_only_null = leaf->max_definition && claims.nulls == (int64_t)rows && !known->has_min;
    /* A NaN that got into one bound may have stopped the writer's comparisons for both. */
    if (is_nan(leaf, known->min) || is_nan(leaf, known->max))
        known->has_min = known->has_max = false;
    /* NaN sorts above everything, and writers leave it out. */
    if (type_is_float(&leaf->type) && claims.nans != 0)
        known->has_max = false;
    return known;
}
