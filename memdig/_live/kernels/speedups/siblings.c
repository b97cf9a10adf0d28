/* Gathers the nodes that one level of the dominator tree owns, and groups those that are alike. */
#include "graphs.h"

#define STEPS_COMPARED 8
#define SMALLEST_MIX 1000
#define BATCH 32768

enum { IS_PART = 1, IS_STORE = 2 };
enum { STARTS, STOPS, PREORDER, PARENTS, RETAINED, TYPES, LABELS, POSITIONS, FOLDS, MARKS, MEMBERS, PART_OF,
       IS_FOLDED, INPUTS };
enum { OFFSETS, TARGETS, COSTS, PARENT_EDGES, EDGE_INPUTS };
enum { NODES, GROUPS, FIRSTS, PLACES, COUNTS, SUMS, LARGEST, MIXED, OUTPUTS };

typedef struct {
    uint64_t signature;
    int32_t group_plus_one;
} Entry;

/* A node, or a leaf, and the place in MEMBERS of its owner. */
typedef struct {
    int32_t id, place;
} Child;

/* What a child is compared by. */
typedef struct {
    int32_t parent, type, label, position, folds;
} Likeness;

typedef struct {
    Py_buffer in[INPUTS], edges[EDGE_INPUTS];
    PyObject *label_leaves; /* NULL if there are none */
    int32_t node_count;
    Column out[OUTPUTS], queue;
    /* Children wait here, so that Python can label the leaves among them together. */
    Column waiting, leaf_edges, leaf_parents;
    Entry *table;
    size_t table_mask, table_used;
    int32_t group_count;
} Level;

#define IN(type, which) ((const type *)level->in[which].buf)
#define EDGES(type, which) ((const type *)level->edges[which].buf)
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

static inline Likeness
likeness_of(const Level *level, int32_t node)
{
    return (Likeness){IN(int32_t, PARENTS)[node], IN(int32_t, TYPES)[node], IN(int32_t, LABELS)[node],
                      IN(int32_t, POSITIONS)[node], IN(uint8_t, FOLDS)[node]};
}

static inline int32_t
group_of(Level *level, Child child, Likeness step)
{
    int32_t owner = IN(int32_t, MEMBERS)[child.place], part = IN(int32_t, PART_OF)[child.place];
    uint64_t start = mix(0, (uint64_t)part << 32 | (uint32_t)(step.type + 1));
    uint64_t signature = start;
    int can_fold = IN(uint8_t, IS_FOLDED)[part];
    for (int turn = 0;; turn++) {
        if (step.label != EMPTY) {
            uint32_t position = step.folds ? 0 : (uint32_t)(step.position + 2);
            signature = mix(signature, (uint64_t)step.label << 32 | position);
        }
        can_fold |= step.folds;
        if (step.parent == owner || turn == STEPS_COMPARED) {
            break;
        }
        step = likeness_of(level, step.parent);
    }
    char is_mixed = step.parent != owner;
    if (!can_fold && !is_mixed) {
        return new_group(level, child.id, child.place, 0);
    }
    if (level->table_used * 2 >= level->table_mask && grow_table(level) < 0) {
        return -1;
    }
    signature = is_mixed ? ~start : signature;
    Entry *entry = entry_for(level->table, level->table_mask, signature);
    if (!entry->group_plus_one) {
        *entry = (Entry){signature, new_group(level, child.id, child.place, is_mixed) + 1};
        level->table_used++;
    }
    return entry->group_plus_one - 1;
}

/* The items of one list mostly do, and this is quicker than their signatures. */
static inline int
folds_with(Likeness one, Likeness other)
{
    return one.folds && other.folds && one.parent == other.parent && one.label == other.label
           && one.type == other.type;
}

static inline int
may_stand_alone(const Level *level, int32_t group, int64_t size)
{
    if (OUT(char, MIXED)[group]) {
        return OUT(int32_t, COUNTS)[group] <= SMALLEST_MIX || size > IN(int64_t, RETAINED)[0] / 100;
    }
    return OUT(int32_t, COUNTS)[group] <= SMALLEST_FOLD || size > OUT(int64_t, SUMS)[group] / 2;
}

/* The first of a node's edges that leads to a leaf, or -1. */
static inline int32_t
first_leaf(const Level *level, int32_t node)
{
    if (level->label_leaves != NULL) {
        for (int32_t edge = EDGES(int32_t, OFFSETS)[node]; edge < EDGES(int32_t, OFFSETS)[node + 1]; edge++) {
            if (EDGES(uint8_t, COSTS)[edge] == LEAF) {
                return edge;
            }
        }
    }
    return -1;
}

static inline int
leads_on(const Level *level, int32_t node)
{
    return IN(int32_t, STOPS)[node] > IN(int32_t, STARTS)[node] + 1 || (IN(uint8_t, MARKS)[node] & IS_STORE)
           || first_leaf(level, node) >= 0;
}

/* `steps` has the labels, positions and folds of the leaves that wait. */
static int
group_waiting(Level *level, const Py_buffer steps[3])
{
    const Child *children = (const Child *)PyByteArray_AS_STRING(level->waiting.bytes);
    const int32_t *leaf_parents = INT32S(level->leaf_parents.bytes), *labels = steps[0].buf, *positions = steps[1].buf;
    const uint8_t *folds = steps[2].buf;
    Likeness last = {0};
    int32_t group = -1;
    for (Py_ssize_t at = 0, leaf = 0; at < level->waiting.used / (Py_ssize_t)sizeof(Child); at++) {
        Child child = children[at];
        int is_leaf = child.id >= level->node_count;
        int32_t node = is_leaf ? EDGES(int32_t, TARGETS)[child.id - level->node_count] : child.id;
        Likeness step;
        if (is_leaf) {
            step = (Likeness){leaf_parents[leaf], IN(int32_t, TYPES)[node], labels[leaf], positions[leaf], folds[leaf]};
            leaf++;
        }
        else {
            step = likeness_of(level, node);
        }
        if (!(folds_with(step, last) && child.place == children[at - 1].place)
            && (group = group_of(level, child, step)) < 0) {
            return -1;
        }
        last = step;
        int64_t size = IN(int64_t, RETAINED)[node];
        OUT(int32_t, COUNTS)[group]++;
        OUT(int64_t, SUMS)[group] += size;
        OUT(int64_t, LARGEST)[group] = Py_MAX(OUT(int64_t, LARGEST)[group], size);
        if (((!is_leaf && leads_on(level, node)) || may_stand_alone(level, group, size))
            && (append(&level->out[NODES], &child.id, sizeof child.id) < 0
                || append(&level->out[GROUPS], &group, sizeof group) < 0)) {
            return -1;
        }
    }
    return 0;
}

static int
flush(Level *level)
{
    Py_buffer steps[3] = {0};
    Py_ssize_t size = level->leaf_edges.used;
    int status = PyErr_CheckSignals();
    if (status == 0 && size > 0) {
        PyObject *answer = PyObject_CallFunction(level->label_leaves, "y#y#", INT32S(level->leaf_edges.bytes), size,
                                                 INT32S(level->leaf_parents.bytes), size);
        status = answer != NULL && PyArg_Parse(answer, "(y*y*y*)", &steps[0], &steps[1], &steps[2]) ? 0 : -1;
        Py_XDECREF(answer);
        if (status < 0) {
            return -1;
        }
    }
    status = status < 0 ? -1 : group_waiting(level, steps);
    release_buffers(steps, 3);
    level->waiting.used = level->leaf_edges.used = level->leaf_parents.used = 0;
    return status;
}

static inline int
add_child(Level *level, int32_t id, int32_t place)
{
    Child child = {id, place};
    if (append(&level->waiting, &child, sizeof child) < 0) {
        return -1;
    }
    return level->waiting.used < BATCH * (Py_ssize_t)sizeof child ? 0 : flush(level);
}

/* Adds an owner's leaves from `*edge` up to `stop`, and moves `*edge` on. */
static inline int
add_leaves(Level *level, int32_t owner, int32_t place, int32_t *edge, int32_t stop)
{
    for (; *edge < stop; ++*edge) {
        if (EDGES(uint8_t, COSTS)[*edge] == LEAF
            && (append(&level->leaf_edges, edge, sizeof *edge) < 0
                || append(&level->leaf_parents, &owner, sizeof owner) < 0
                || add_child(level, level->node_count + *edge, place) < 0)) {
            return -1;
        }
    }
    return 0;
}

/* The owner's leaves before this edge would have been found before its child, had they nodes. */
static inline int32_t
edge_that_found(const Level *level, int32_t owner, int32_t child)
{
    int32_t edge = EDGES(int32_t, PARENT_EDGES)[child];
    int is_direct = IN(int32_t, PARENTS)[child] == owner && EDGES(uint8_t, COSTS)[edge] <= STEP;
    return is_direct ? edge : EDGES(int32_t, OFFSETS)[owner + 1];
}

static inline int
gather(Level *level, int32_t place)
{
    int32_t owner = IN(int32_t, MEMBERS)[place];
    level->queue.used = 0;
    for (Py_ssize_t next = 0;; next++) {
        int32_t edge = first_leaf(level, owner);
        for (int32_t at = IN(int32_t, STARTS)[owner] + 1, stop = IN(int32_t, STOPS)[owner]; at < stop;) {
            int32_t node = IN(int32_t, PREORDER)[at];
            at = IN(int32_t, STOPS)[node];
            if (edge >= 0 && add_leaves(level, owner, place, &edge, edge_that_found(level, owner, node)) < 0) {
                return -1;
            }
            if (IN(int64_t, RETAINED)[node] != 0
                && (IN(uint8_t, MARKS)[node] & IS_PART ? append(&level->queue, &node, sizeof node)
                                                       : add_child(level, node, place)) < 0) {
                return -1;
            }
        }
        if (edge >= 0 && add_leaves(level, owner, place, &edge, EDGES(int32_t, OFFSETS)[owner + 1]) < 0) {
            return -1;
        }
        if (next * (Py_ssize_t)sizeof(int32_t) == level->queue.used) {
            return 0;
        }
        owner = INT32S(level->queue.bytes)[next];
    }
}

/* The arrays may be followed by a tuple of the edges' arrays and the function that labels leaves. */
static int
open_level(Level *level, PyObject *args)
{
    Py_buffer *edges = level->edges;
    PyObject *leaves = PyTuple_GET_SIZE(args) > INPUTS ? PyTuple_GET_ITEM(args, INPUTS) : Py_None;
    PyObject *arrays = PyTuple_GetSlice(args, 0, INPUTS);
    int status = arrays == NULL ? -1 : open_buffers(arrays, level->in, INPUTS);
    Py_XDECREF(arrays);
    if (status < 0
        || (leaves != Py_None
            && !PyArg_ParseTuple(leaves, "y*y*y*y*O", &edges[OFFSETS], &edges[TARGETS], &edges[COSTS],
                                 &edges[PARENT_EDGES], &level->label_leaves))) {
        return -1;
    }
    level->node_count = (int32_t)(level->in[TYPES].len / (Py_ssize_t)sizeof(int32_t));
    if (edges[COSTS].len > INT32_MAX - level->node_count) {
        PyErr_SetString(PyExc_MemoryError, "memdig cannot report on 2**31 objects and references");
        return -1;
    }
    return 0;
}

PyObject *
memdig_group_children(PyObject *Py_UNUSED(module), PyObject *args)
{
    Level level = {0};
    Column *scratch[] = {&level.queue, &level.waiting, &level.leaf_edges, &level.leaf_parents};
    int scratch_count = (int)(sizeof scratch / sizeof *scratch), status = open_level(&level, args);
    for (int at = 0; status == 0 && at < OUTPUTS + scratch_count; at++) {
        Column *column = at < OUTPUTS ? &level.out[at] : scratch[at - OUTPUTS];
        status = (column->bytes = new_column(0, 1)) == NULL ? -1 : 0;
    }
    for (int32_t place = 0; status == 0 && place < level.in[MEMBERS].len / (Py_ssize_t)sizeof(int32_t); place++) {
        if (((const int32_t *)level.in[MEMBERS].buf)[place] < level.node_count) {
            status = gather(&level, place);
        }
    }
    PyObject *result = status == 0 && flush(&level) == 0 ? hand_over(level.out, OUTPUTS) : NULL;
    release_buffers(level.in, INPUTS);
    release_buffers(level.edges, EDGE_INPUTS);
    for (int at = 0; at < OUTPUTS + scratch_count; at++) {
        Py_XDECREF(at < OUTPUTS ? level.out[at].bytes : scratch[at - OUTPUTS]->bytes);
    }
    PyMem_Free(level.table);
    return result;
}
