#include "merge/forecast.h"

#include "base/memory.h"

enum { FEWEST_SLOTS = 128, MOST_SLOTS = 16384, ROWS_A_SLOT = 8, FEWEST_ROWS = 4096, MOST_ROWS = 32768 };

/* A round may list SPARE times the rows that it should. It is poor if it gives under a SLACK-th of them. */
enum { SPARE = 3, SLACK = 4, MOST_POOR_ROUNDS = 2, LATE_LIMIT = 256, DIGIT_BITS = 11 };

struct forecast {
    size_t rows;
    uint64_t span;
    uint64_t least, most; /* no digest of the round is below that of `least`, and no leaf above `most` */
    uint64_t *leaves, *scratch;
    size_t next; /* in the leaves, which end with ENDED */

    uint64_t late[LATE_LIMIT + 1]; /* of keys that were fed during the round, descending from ENDED */
    size_t late_count;

    size_t picked, repeats; /* in the round; repeats are from the same slot as the pick before */
    size_t poor_rounds;
    bool is_listed;
};

size_t forecast_rows_for(size_t slot_count)
{
    if (slot_count < FEWEST_SLOTS || slot_count > MOST_SLOTS)
        return 0;
    return MIN(MAX(ROWS_A_SLOT * slot_count, (size_t)FEWEST_ROWS), (size_t)MOST_ROWS);
}

struct forecast *forecast_new(size_t slot_count)
{
    struct forecast *forecast = NEW(struct forecast);
    forecast->rows = forecast_rows_for(slot_count);
    forecast->leaves = xmalloc((SPARE * forecast->rows + 1) * sizeof(uint64_t));
    forecast->scratch = xmalloc((SPARE * forecast->rows + 1) * sizeof(uint64_t));
    forecast->late[0] = ENDED;
    return forecast;
}

void forecast_free(struct forecast *forecast)
{
    if (!forecast)
        return;
    free(forecast->leaves);
    free(forecast->scratch);
    free(forecast);
}

void forecast_start(struct forecast *forecast, uint64_t least, uint64_t span)
{
    forecast->least = least;
    forecast->span = span;
    forecast->poor_rounds = 0;
    forecast->is_listed = false;
}

bool forecast_has_given_up(const struct forecast *forecast)
{
    return forecast->poor_rounds > MOST_POOR_ROUNDS;
}

/* Lists the leaves up to the round's last, slot by slot. Returns how many; SIZE_MAX if there is no room. */
static size_t collect(struct forecast *forecast, const struct slots *slots)
{
    enum { SLOTS_AHEAD = 8 };
    uint64_t *leaves = forecast->leaves, most = forecast->most;
    size_t count = 0, room = SPARE * forecast->rows;
    for (size_t index = 0; index < slots->count; index++) {
        const struct slot *slot = &slots->each[index],
                          *ahead = &slots->each[MIN(index + SLOTS_AHEAD, slots->count - 1)];
        for (size_t row = 0; row <= ROWS_A_SLOT; row += HEADS_A_LINE)
            __builtin_prefetch(ahead->keys.heads + ahead->row + row);
        size_t end = slot->has_ended ? 0 : slot->is_hungry ? slot->row + 1 : slot->keys.count;
        for (size_t row = slot->row; row < end && (leaves[count] = leaf_at(slots, index, row)) <= most;
             row++) {
            if (count++ == room)
                return SIZE_MAX;
        }
    }
    return count;
}

/* By their digests alone, a digit at a time. That is stable, and they were listed in the order of slots. */
static void sort(struct forecast *forecast, size_t count, unsigned slot_bits)
{
    const uint64_t base = forecast->least >> slot_bits << slot_bits;
    unsigned bits = 64 - (unsigned)__builtin_clzll((forecast->most - base) >> slot_bits | 1);
    unsigned digit_bits = howmany(bits, howmany(bits, DIGIT_BITS));
    const size_t mask = ((size_t)1 << digit_bits) - 1;
    for (unsigned shift = slot_bits; shift < slot_bits + bits; shift += digit_bits) {
        uint64_t *from = forecast->leaves, *to = forecast->scratch;
        uint32_t places[1 << DIGIT_BITS];
        memset(places, 0, (mask + 1) * sizeof *places);
        for (size_t i = 0; i < count; i++)
            places[(from[i] - base) >> shift & mask]++;
        for (uint32_t digit = 0, total = 0, own; digit <= mask; digit++, total += own)
            own = places[digit], places[digit] = total;
        for (size_t i = 0; i < count; i++)
            to[places[(from[i] - base) >> shift & mask]++] = from[i];
        forecast->leaves = to;
        forecast->scratch = from;
    }
    forecast->leaves[count] = ENDED;
}

static void start_round(struct forecast *forecast, const struct slots *slots)
{
    forecast->most = MIN(forecast->least + forecast->span, ENDED - 1) | slot_of(slots, UINT64_MAX);
    size_t count = collect(forecast, slots);
    if (count == SIZE_MAX) {
        forecast->span /= SLACK;
        forecast->poor_rounds++;
        return;
    }
    sort(forecast, count, slots->bits);
    forecast->next = forecast->late_count = forecast->picked = forecast->repeats = 0;
    forecast->is_listed = true;
}

/* The next round is made as much wider or narrower as this one should have been. */
static void end_round(struct forecast *forecast)
{
    size_t enough = forecast->rows / SLACK, turns = forecast->picked - forecast->repeats;
    uint128 span =
        (uint128)(forecast->most + 1 - forecast->least) * forecast->rows / MAX(forecast->picked, enough);
    forecast->span = (uint64_t)MIN(span, ENDED - 1);
    forecast->least = forecast->most + 1;
    forecast->poor_rounds = turns < MAX(enough, forecast->picked / SLACK) ? forecast->poor_rounds + 1 : 0;
    forecast->is_listed = false;
}

static size_t pick_listed(struct forecast *forecast, struct slots *slots, struct pick *picks, size_t limit,
                          uint64_t *last)
{
    const uint64_t *next = forecast->leaves + forecast->next, *late = forecast->late + forecast->late_count;
    const uint64_t most = forecast->most, slot_mask = slot_of(slots, UINT64_MAX);
    uint64_t leaf = *last;
    size_t count = 0, repeats = 0;
    while (count < limit && MIN(*next, *late) <= most) {
        size_t before = leaf & slot_mask, index = (leaf = *late < *next ? *late-- : *next++) & slot_mask;
        struct slot *slot = &slots->each[index];
        if (slot->is_hungry) /* this was its bound */
            break;
        picks[count++] = (struct pick){(uint32_t)index, (uint32_t)slot->row, 1};
        repeats += index == before;
        if (slot->row + 1 == slot->keys.count) {
            slot->is_hungry = true;
            break;
        }
        slot->row++;
    }
    forecast->next = (size_t)(next - forecast->leaves);
    forecast->late_count = (size_t)(late - forecast->late);
    forecast->picked += count;
    forecast->repeats += repeats;
    *last = leaf;
    return count;
}

size_t forecast_pick(struct forecast *forecast, struct slots *slots, struct pick *picks, size_t limit,
                     uint64_t *leaf)
{
    size_t count = 0;
    while (!forecast_has_given_up(forecast)) {
        if (!forecast->is_listed) {
            start_round(forecast, slots);
            continue;
        }
        count += pick_listed(forecast, slots, picks + count, limit - count, leaf);
        if (count == limit || slots->each[slot_of(slots, *leaf)].is_hungry)
            break;
        end_round(forecast);
    }
    return count;
}

/* If too many of the keys fall within the round, it ends sooner. */
void forecast_feed(struct forecast *forecast, const struct slots *slots, size_t index)
{
    for (size_t row = 0; row < slots->each[index].keys.count; row++) {
        uint64_t leaf = leaf_at(slots, index, row);
        if (leaf > forecast->most)
            return;
        if (forecast->late_count == LATE_LIMIT) {
            forecast->most = leaf;
            return;
        }
        size_t at = ++forecast->late_count;
        for (; forecast->late[at - 1] < leaf; at--)
            forecast->late[at] = forecast->late[at - 1];
        forecast->late[at] = leaf;
    }
}
