#include "merge/merge.h"

#include "base/memory.h"
#include "merge/forecast.h"

/* Node 1 is the root, and each node is the lesser of nodes 2n and 2n + 1. The leaves start at the number of
 * slots, and are those of their next keys. */
struct merge {
    struct slots slots;
    uint64_t *tree;
    size_t live;
    uint64_t doubt;  /* the keys of nodes that differ by less must be looked at */
    bool is_leading; /* the root's slot stayed there after its last pick, so a longer run is likely */

    struct forecast *forecast;
    bool is_forecasting; /* then the tree is stale, and its root is the slot that was come to last */
    struct pick_tally {
        uint64_t first_leaf;
        size_t picks, rows;
    } tally; /* of the tree's latest picks */
};

static inline uint64_t leaf_of(const struct merge *merge, size_t index)
{
    return leaf_at(&merge->slots, index, merge->slots.each[index].row);
}

static bool row_goes_before(const struct merge *merge, size_t index, size_t row, uint64_t rival)
{
    const struct slot *other = &merge->slots.each[slot_of(&merge->slots, rival)];
    int order =
        rival & ENDED ? -1 : keys_compare(&merge->slots.each[index].keys, row, &other->keys, other->row);
    return order ? order < 0 : index < slot_of(&merge->slots, rival);
}

static inline uint64_t lesser(const struct merge *merge, uint64_t doubt, uint64_t a, uint64_t b)
{
    if (__builtin_expect((a ^ b) < doubt, 0) && !(a & ENDED))
        return row_goes_before(merge, slot_of(&merge->slots, a),
                               merge->slots.each[slot_of(&merge->slots, a)].row, b)
                   ? a
                   : b;
    return MIN(a, b);
}

/* Gives a slot a new leaf, and returns the slot that then leads. The path is known beforehand, so unlike in a
 * heap, no load waits for a comparison. */
ALWAYS_INLINE size_t replay(struct merge *merge, size_t slot, uint64_t best)
{
    uint64_t *tree = merge->tree, doubt = merge->doubt;
    for (size_t at = merge->slots.count + slot; at > 1; at /= 2) {
        tree[at] = best;
        best = lesser(merge, doubt, best, tree[at ^ 1]);
    }
    return slot_of(&merge->slots, tree[1] = best);
}

/* This happens once at most for each bit of a head, and after each forecast. */
static void rebuild(struct merge *merge)
{
    merge->doubt = merge->slots.digester.is_exact ? 0 : UINT64_C(1) << merge->slots.bits;
    for (size_t i = 0; i < merge->slots.count; i++)
        merge->tree[merge->slots.count + i] = merge->slots.each[i].has_ended ? ENDED | i : leaf_of(merge, i);
    for (size_t at = merge->slots.count; at-- > 1;)
        merge->tree[at] = lesser(merge, merge->doubt, merge->tree[2 * at], merge->tree[2 * at + 1]);
    merge->is_forecasting = false;
    merge->is_leading = true;
    merge->tally = (struct pick_tally){merge->tree[1], 0, 0};
}

struct merge *merge_new(const struct keys *bounds)
{
    struct merge *merge = NEW(struct merge);
    size_t count = bounds->count;
    unsigned slot_bits = 64 - (unsigned)__builtin_clzll(count | 1);
    *merge = (struct merge){
        .slots = {xcalloc(count, sizeof(struct slot)), count, slot_bits, {.limit = 63 - slot_bits}},
        .tree = xcalloc(2 * count, sizeof(uint64_t)),
        .live = count};
    for (size_t i = 0; i < count; i++)
        merge->slots.each[i] = (struct slot){.keys = *bounds, .row = i, .is_hungry = true};
    if (count && digester_admit(&merge->slots.digester, bounds))
        rebuild(merge);
    return merge;
}

void merge_free(struct merge *merge)
{
    free(merge->slots.each);
    forecast_free(merge->forecast);
    free(merge->tree);
    free(merge);
}

static size_t leader(const struct merge *merge)
{
    return slot_of(&merge->slots, merge->tree[1]);
}

/* The first of all the other slots. */
static uint64_t rival_of(const struct merge *merge, size_t slot)
{
    size_t at = merge->slots.count + slot;
    uint64_t rival = merge->tree[at ^ 1];
    for (at /= 2; at > 1; at /= 2)
        rival = lesser(merge, merge->doubt, rival, merge->tree[at ^ 1]);
    return rival;
}

/* The last of the leader's rows that go before every other slot's. Where streams do not overlap,
 * one comparison takes all its keys. */
static size_t end_of_run(const struct merge *merge, size_t index)
{
    size_t known = merge->slots.each[index].row, beyond = merge->slots.each[index].keys.count - 1;
    if (merge->live == 1)
        return beyond;
    uint64_t rival = rival_of(merge, index);
    if (row_goes_before(merge, index, beyond, rival))
        return beyond;
    for (size_t step = 1; known + 1 < beyond; step = MIN(2 * step, beyond)) {
        size_t probe = known + MIN(step, (beyond - known) / 2);
        *(row_goes_before(merge, index, probe, rival) ? &known : &beyond) = probe;
    }
    return known;
}

/* The slot that has just come to lead this one's sixteenth of the tree will be picked soon. GCC drops
 * a call that only prefetches, unless it is inlined. */
ALWAYS_INLINE void prefetch_successor(const struct merge *merge, size_t slot)
{
    enum { NODE_BITS = 5 };
    size_t leaf = merge->slots.count + slot;
    int levels_up = MAX(64 - __builtin_clzll(leaf) - NODE_BITS, 0);
    const struct slot *successor = &merge->slots.each[slot_of(&merge->slots, merge->tree[leaf >> levels_up])];
    __builtin_prefetch(successor->keys.heads + successor->row + 1);
}

static size_t pick_from_tree(struct merge *merge, struct pick *picks, size_t limit)
{
    size_t count = 0, rows = 0;
    for (size_t index = leader(merge); count < limit && !merge->slots.each[index].is_hungry;) {
        struct slot *slot = &merge->slots.each[index];
        size_t last = merge->is_leading ? end_of_run(merge, index) : slot->row;
        picks[count++] =
            (struct pick){(uint32_t)index, (uint32_t)slot->row, (uint32_t)(last + 1 - slot->row)};
        rows += last + 1 - slot->row;
        slot->is_hungry = last + 1 == slot->keys.count;
        slot->row = last + !slot->is_hungry;
        if (slot->is_hungry)
            break;
        size_t next = replay(merge, index, leaf_of(merge, index));
        prefetch_successor(merge, index);
        __builtin_prefetch(slot->keys.heads + slot->row + HEADS_A_LINE, 0, 2);
        merge->is_leading = next == index;
        index = next;
    }
    merge->tally.picks += count;
    merge->tally.rows += rows;
    return count;
}

/* Once the tree has done a forecast's worth of work, which pays for a try that fails. */
static void consider_forecast(struct merge *merge)
{
    const struct pick_tally tally = merge->tally;
    size_t rows = forecast_rows_for(merge->slots.count);
    if (!rows || tally.picks < rows)
        return;
    merge->tally = (struct pick_tally){merge->tree[1], 0, 0};
    if (!merge->slots.digester.is_exact || tally.rows > 2 * tally.picks)
        return;
    merge->forecast = merge->forecast ? merge->forecast : forecast_new(merge->slots.count);
    forecast_start(merge->forecast, merge->tree[1], merge->tree[1] - tally.first_leaf);
    merge->is_forecasting = true;
}

size_t merge_pick(struct merge *merge, struct pick *picks, size_t limit)
{
    size_t count = 0;
    if (!merge->live || merge_hungry(merge) != NO_SLOT)
        return 0;
    if (!merge->is_forecasting)
        consider_forecast(merge);
    if (merge->is_forecasting) {
        count = forecast_pick(merge->forecast, &merge->slots, picks, limit, &merge->tree[1]);
        if (!forecast_has_given_up(merge->forecast))
            return count;
        rebuild(merge);
    }
    return count + pick_from_tree(merge, picks + count, limit - count);
}

size_t merge_hungry(const struct merge *merge)
{
    return merge->live && merge->slots.each[leader(merge)].is_hungry ? leader(merge) : NO_SLOT;
}

bool merge_feed(struct merge *merge, const struct keys *keys)
{
    size_t index = leader(merge);
    struct slot *slot = &merge->slots.each[index];
    if (keys_compare(keys, 0, &slot->keys, slot->row) < 0)
        return false;
    *slot = (struct slot){.keys = *keys};
    if (digester_admit(&merge->slots.digester, keys))
        rebuild(merge);
    else if (merge->is_forecasting)
        forecast_feed(merge->forecast, &merge->slots, index);
    else
        merge->is_leading = replay(merge, index, leaf_of(merge, index)) == index;
    return true;
}

void merge_move_keys(struct merge *merge, size_t slot, const struct keys *keys)
{
    merge->slots.each[slot].keys = *keys;
}

void merge_end_slot(struct merge *merge)
{
    merge->slots.each[leader(merge)].has_ended = true;
    merge->slots.each[leader(merge)].is_hungry = false;
    merge->live--;
    if (!merge->is_forecasting)
        replay(merge, leader(merge), ENDED | leader(merge));
}

bool merge_is_done(const struct merge *merge)
{
    return merge->live == 0;
}
