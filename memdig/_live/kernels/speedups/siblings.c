/* Gathers the nodes that one level of the dominator tree owns, and groups those that are alike. */
#include "graphs.h"

#define STEPS_COMPARED 8
#define SMALLEST_MIX 1000

enum { IS_PART = 1, IS_STORE = 2 };
enum { STARTS, STOPS, PREORDER, PARENTS, RETAINED, TYPES, LABELS, POSITIONS, FOLDS, MARKS, MEMBERS, PART_OF,
       IS_FOLDED, INPUTS };
enum { NODES, GROUPS, FIRSTS, PLACES, COUNTS, SUMS, LARGEST, MIXED, OUTPUTS };

typedef struct {
    uint64_t signature;
    int32_t group_plus_one;
} Entry;

typedef struct {
    Py_buffer in[INPUTS];
    Column out[OUTPUTS], queue;
    Entry *table;
    size_t table_mask, table_used;
    int32_t group_count;
    size_t turn;
} Level;

#define IN(type, which) ((const type *)level->in[which].buf)
#define OUT(type, which) ((type *)PyByteArray_AS_STRING(level->out[which].bytes))

static inline uint64_t
mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * GOLDEN;
    return hash ^ (hash >> 29);
}

static inline Entry *
entry_for(Entry *table, size_t mask, uint64_t signature)
{
    size_t at = (size_t)signature;
    while (table[at & mask].group_plus_one && table[at & mask].signature != signature) {
        at++;
    }
    return &table[at & mask];
}

static int
grow_table(Level *level)
{
    size_t mask = level->table == NULL ? 63 : level->table_mask * 2 + 1;
    Entry *table = new_zeros(mask + 1, sizeof(Entry));
    if (table == NULL) {
        return -1;
    }
    for (size_t at = 0; level->table != NULL && at <= level->table_mask; at++) {
        if (level->table[at].group_plus_one) {
            *entry_for(table, mask, level->table[at].signature) = level->table[at];
        }
    }
    PyMem_Free(level->table);
    level->table = table;
    level->table_mask = mask;
    return 0;
}

static int32_t
new_group(Level *level, int32_t node, int32_t place, char is_mixed)
{
    Column *out = level->out;
    int32_t count = 0;
    int64_t zero = 0;
    if (append(&out[FIRSTS], &node, sizeof node) < 0 || append(&out[PLACES], &place, sizeof place) < 0
        || append(&out[COUNTS], &count, sizeof count) < 0 || append(&out[SUMS], &zero, sizeof zero) < 0
        || append(&out[LARGEST], &zero, sizeof zero) < 0 || append(&out[MIXED], &is_mixed, 1) < 0) {
        return -1;
    }
    return level->group_count++;
}

static inline int32_t
group_of(Level *level, int32_t node, int32_t place)
{
    int32_t owner = IN(int32_t, MEMBERS)[place], part = IN(int32_t, PART_OF)[place];
    uint64_t start = mix(0, (uint64_t)part << 32 | (uint32_t)(IN(int32_t, TYPES)[node] + 1));
    uint64_t signature = start;
    int can_fold = IN(uint8_t, IS_FOLDED)[part];
    int32_t above = node;
    for (int turn = 0; turn <= STEPS_COMPARED && above != owner; turn++) {
        int32_t label = IN(int32_t, LABELS)[above], folds = IN(uint8_t, FOLDS)[above];
        if (label != EMPTY) {
            uint32_t position = folds ? 0 : (uint32_t)(IN(int32_t, POSITIONS)[above] + 2);
            signature = mix(signature, (uint64_t)label << 32 | position);
        }
        can_fold |= folds;
        above = IN(int32_t, PARENTS)[above];
    }
    char is_mixed = above != owner;
    if (!can_fold && !is_mixed) {
        return new_group(level, node, place, 0);
    }
    if (level->table_used * 2 >= level->table_mask && grow_table(level) < 0) {
        return -1;
    }
    signature = is_mixed ? ~start : signature;
    Entry *entry = entry_for(level->table, level->table_mask, signature);
    if (!entry->group_plus_one) {
        *entry = (Entry){signature, new_group(level, node, place, is_mixed) + 1};
        level->table_used++;
    }
    return entry->group_plus_one - 1;
}

/* The items of one list mostly do, and this is quicker than their signatures. */
static inline int
folds_with(const Level *level, int32_t node, int32_t other)
{
    return IN(uint8_t, FOLDS)[node] && IN(uint8_t, FOLDS)[other]
           && IN(int32_t, PARENTS)[node] == IN(int32_t, PARENTS)[other]
           && IN(int32_t, LABELS)[node] == IN(int32_t, LABELS)[other]
           && IN(int32_t, TYPES)[node] == IN(int32_t, TYPES)[other];
}

static inline int
may_stand_alone(const Level *level, int32_t group, int64_t size)
{
    if (OUT(char, MIXED)[group]) {
        return OUT(int32_t, COUNTS)[group] <= SMALLEST_MIX || size > IN(int64_t, RETAINED)[0] / 100;
    }
    return OUT(int32_t, COUNTS)[group] <= SMALLEST_FOLD || size > OUT(int64_t, SUMS)[group] / 2;
}

static inline int
gather(Level *level, int32_t place)
{
    int32_t owner = IN(int32_t, MEMBERS)[place];
    int32_t group = -1, last = 0;
    level->queue.used = 0;
    for (Py_ssize_t next = 0;; next++) {
        for (int32_t at = IN(int32_t, STARTS)[owner] + 1, stop = IN(int32_t, STOPS)[owner]; at < stop;) {
            int32_t node = IN(int32_t, PREORDER)[at], after = IN(int32_t, STOPS)[node];
            int leads_on = after > at + 1 || (IN(uint8_t, MARKS)[node] & IS_STORE);
            int64_t size = IN(int64_t, RETAINED)[node];
            at = after;
            if (INTERRUPTED(++level->turn)) {
                return -1;
            }
            if (size == 0) {
                continue;
            }
            if (IN(uint8_t, MARKS)[node] & IS_PART) {
                if (append(&level->queue, &node, sizeof node) < 0) {
                    return -1;
                }
                continue;
            }
            group = group >= 0 && folds_with(level, node, last) ? group : group_of(level, node, place);
            last = node;
            if (group < 0) {
                return -1;
            }
            OUT(int32_t, COUNTS)[group]++;
            OUT(int64_t, SUMS)[group] += size;
            if ((leads_on || may_stand_alone(level, group, size))
                && (append(&level->out[NODES], &node, sizeof node) < 0
                    || append(&level->out[GROUPS], &group, sizeof group) < 0)) {
                return -1;
            }
            OUT(int64_t, LARGEST)[group] = Py_MAX(OUT(int64_t, LARGEST)[group], size);
        }
        if (next * (Py_ssize_t)sizeof(int32_t) == level->queue.used) {
            return 0;
        }
        owner = INT32S(level->queue.bytes)[next];
    }
}

PyObject *
memdig_group_children(PyObject *Py_UNUSED(module), PyObject *args)
{
    Level level = {0};
    PyObject *result = NULL;
    if (open_buffers(args, level.in, INPUTS) < 0) {
        goto done;
    }
    for (int at = 0; at < OUTPUTS; at++) {
        if (!(level.out[at].bytes = new_column(0, 1))) {
            goto done;
        }
    }
    if (!(level.queue.bytes = new_column(0, 1))) {
        goto done;
    }
    for (int32_t place = 0; place < level.in[MEMBERS].len / (Py_ssize_t)sizeof(int32_t); place++) {
        if (gather(&level, place) < 0) {
            goto done;
        }
    }
    result = hand_over(level.out, OUTPUTS);
done:
    release_buffers(level.in, INPUTS);
    for (int at = 0; at < OUTPUTS; at++) {
        Py_XDECREF(level.out[at].bytes);
    }
    Py_XDECREF(level.queue.bytes);
    PyMem_Free(level.table);
    return result;
}
