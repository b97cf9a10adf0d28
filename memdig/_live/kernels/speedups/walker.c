/* Expands plain objects. What to do with each type is decided in Python, and asked once. */
#include "speedups.h"
#include <structmember.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

#define FIRST_SLOTS 256
#define FIRST_PLANS 64
#define LOOK_AHEAD 16
#define NEIGHBOURS 4
#define HINTS 12
#define MOST_HINTED 24
#define DEEPEST_ABSORBED 4
#define PROGRESS_STEP 65536
#define SLOTS_IN_CACHE (1 << 16)
#define LEAF_SIZES 1024
#define RECENT_KEYS 4096
/* CPython's digits have 15 or 30 bits. */
#define LARGEST_DIGIT ((1L << PyLong_SHIFT) - 1)

enum { SIZES, TYPES, OFFSETS, TARGETS, LEAF_BYTES, RESULTS };
/* How often a container is read. An instance's dict is listed, since `find` will be asked for it. */
enum { MAYBE_AGAIN, ONCE, ONCE_BUT_DICTS };
enum { NO_LEAF = -1, FLOAT_LEAF, INT_LEAF, STR_LEAF, LEAF_KINDS };

typedef struct {
    PyTypeObject *type; /* NULL in an empty slot; the planner keeps it alive */
    PyObject *measure;
    PyObject *fields; /* a tuple of descriptors */
    int64_t fixed_bytes;
    int32_t number;
    int mode;
} Plan;

/* A node that had leaves, and how it was read. */
typedef struct {
    int32_t node, mode;
} Parent;

typedef struct {
    int32_t node;
    int16_t kind, size;
} StandIn;

/* A node with the text of a key that was met lately. */
typedef struct {
    int32_t node, is_stand_in;
} RecentKey;

/* The numbers and short strings that get no node. walk/leaves.py says what takes their place. */
typedef struct {
    Py_ssize_t from_count, count;
    int64_t smallest_int, one_digit_int;
    /* Borrowed copies. `type` is NULL if that kind always needs a node. */
    Plan plans[LEAF_KINDS];
    /* The stand-in's node for each kind and size, or 0. It is NULL until `from_count` is reached. */
    int32_t (*stand_ins)[LEAF_SIZES];
    PyObject *placeholder; /* the object of each of those */
    RecentKey *keys;       /* by their hashes */
    Column made;           /* every StandIn */

    /* For relink_leaves. */
    Column parents, run_ends;
    Py_ssize_t last_with_node;
} Leaves;

typedef struct {
    PyObject_HEAD
    PyObject *objects; /* a list; an object's place in it is its node */
    PyObject *plan_for;
    PyObject *is_namespace;
    PyObject *split_dict; /* the class that stands for dicts that share their keys */
    PyObject *name_key;
    PyObject *held; /* a set of the ids of the program's objects, which grows during the walk */
    int keep_edges;

    /* Open addressing, at most half full. A slot holds a node plus one, or zero. Its bits outside
       `node_mask` are a hash of the address, so that passing it by rarely needs a look at the list. */
    uint32_t *slots, node_mask;
    size_t slot_mask, slots_used;
    /* A byte for each node from `all_listed` on: whether it is in the table. See follow_item. */
    Column listed;
    Py_ssize_t all_listed;

    Plan *plans;
    size_t plan_mask, plan_count;
    Plan root_plan;

    Leaves leaves;
    /* The addresses last given to `hint`. The objects may be gone, so they are never read. */
    uintptr_t hints[HINTS];
    size_t hint_count, hint_stop;

    Py_ssize_t first_ordinary, expanded, reported;
    /* Of the object being read. */
    PyObject *own_class;
    int is_read_once, omits_leaves;
    int64_t leaf_bytes;
    Column found[RESULTS];
} Walker;

static const Plan STOP = {NULL, NULL, NULL, 0, OUTSIDE, 0};

/* Objects in one page get neighbouring slots, and step alike when they collide. Objects made
   together are walked together, so the table is mostly read from the cache. */
static inline size_t
hash_of(uintptr_t address)
{
    return (size_t)(((uint64_t)(address >> 12) * GOLDEN) >> 32) + ((address >> 4) & 0xFF);
}

/* How far the next slot to try is: a few neighbours, and then a few somewhere else. */
static inline size_t
step_of(uintptr_t address, size_t tried)
{
    size_t stride = (size_t)(((uint64_t)(address >> 12) * GOLDEN) >> 11) | 1;
    return tried % NEIGHBOURS ? 1 : stride - (NEIGHBOURS - 1);
}

static inline uint32_t
tag_of(const Walker *self, uintptr_t address)
{
    return (uint32_t)(((uint64_t)address * GOLDEN) >> 32) & ~self->node_mask;
}

static inline uint32_t *
first_slot(const Walker *self, uintptr_t address)
{
    return &self->slots[hash_of(address) & self->slot_mask];
}

/* -1 for an empty slot. */
static inline int32_t
node_in(const Walker *self, const uint32_t *slot)
{
    return (int32_t)(*slot & self->node_mask) - 1;
}

/* The slot that has this address, or else the one where it belongs. */
static inline uint32_t *
slot_for(const Walker *self, uintptr_t address)
{
    uint32_t tag = tag_of(self, address);
    for (size_t at = hash_of(address), tried = 1;; at += step_of(address, tried++)) {
        uint32_t *slot = &self->slots[at & self->slot_mask];
        if (*slot == 0
            || ((*slot & ~self->node_mask) == tag
                && (uintptr_t)PyList_GET_ITEM(self->objects, node_in(self, slot)) == address)) {
            return slot;
        }
    }
}

/* Whether so many objects are shared that most of the time would go on waiting for memory. */
static inline int
needs_hints(const Walker *self)
{
    return self->slot_mask >= SLOTS_IN_CACHE;
}

/* Fetches what following an address will read: its slot now, and a little later the list's entry
   that the slot names, or else the object. */
static inline void
hint(Walker *self, const void *object)
{
    uintptr_t address = (uintptr_t)object;
    PREFETCH(first_slot(self, address));
    uintptr_t *earlier = &self->hints[self->hint_count++ % HINTS];
    uint32_t tag = tag_of(self, *earlier), found = 0;
    for (size_t at = hash_of(*earlier), stop = at + NEIGHBOURS; at != stop; at++) {
        uint32_t slot = self->slots[at & self->slot_mask];
        found = (slot & ~self->node_mask) == tag ? slot & self->node_mask : found;
    }
    PREFETCH(found ? (void *)(((PyListObject *)self->objects)->ob_item + found - 1) : (void *)*earlier);
    *earlier = address;
}

/* For a node that is not in the table, so no address needs comparing. */
static inline void
list_node(Walker *self, Py_ssize_t node)
{
    if (node + LOOK_AHEAD < PyList_GET_SIZE(self->objects)) {
        PREFETCH(first_slot(self, (uintptr_t)PyList_GET_ITEM(self->objects, node + LOOK_AHEAD)));
    }
    uintptr_t address = (uintptr_t)PyList_GET_ITEM(self->objects, node);
    if (address == (uintptr_t)self->leaves.placeholder) {
        return;
    }
    size_t at = hash_of(address);
    for (size_t tried = 1; self->slots[at & self->slot_mask] != 0; tried++) {
        at += step_of(address, tried);
    }
    self->slots[at & self->slot_mask] = tag_of(self, address) | ((uint32_t)node + 1);
}

static inline int
is_outgrown(const Walker *self)
{
    return self->slots_used * 2 > self->slot_mask || (size_t)PyList_GET_SIZE(self->objects) > self->node_mask;
}

static int
grow_slots(Walker *self)
{
    while (self->node_mask < INT32_MAX && self->node_mask / 8 < (size_t)PyList_GET_SIZE(self->objects)) {
        self->node_mask = self->node_mask * 2 + 1;
    }
    size_t count = self->slot_mask + 1;
    while (self->slots_used * 2 >= count) {
        count *= 2;
    }
    PyMem_Free(self->slots); /* first, to lower the peak: the list is enough to rebuild it */
    self->slots = new_zeros(count, sizeof(uint32_t));
    if (self->slots == NULL) {
        return -1;
    }
    self->slot_mask = count - 1;
    const char *listed = PyByteArray_AS_STRING(self->listed.bytes);
    for (Py_ssize_t node = 0; node < PyList_GET_SIZE(self->objects); node++) {
        if (node < self->all_listed || listed[node - self->all_listed]) {
            list_node(self, node);
        }
    }
    return 0;
}

/* Puts the nodes that follow_item left out into the table. */
static int
list_all(Walker *self)
{
    Py_ssize_t first = self->all_listed, count = PyList_GET_SIZE(self->objects);
    self->all_listed = count;
    self->slots_used = (size_t)count;
    self->listed.used = 0;
    if (is_outgrown(self)) {
        return grow_slots(self);
    }
    const char *listed = PyByteArray_AS_STRING(self->listed.bytes);
    for (Py_ssize_t node = first; node < count; node++) {
        if (!listed[node - first]) {
            list_node(self, node);
        }
    }
    return 0;
}

static int
too_large(void)
{
    PyErr_SetString(PyExc_MemoryError, "memdig cannot walk 2**31 objects or references");
    return -1;
}

static inline int32_t
new_node(Walker *self, PyObject *object, char is_listed)
{
    Py_ssize_t node = PyList_GET_SIZE(self->objects);
    if (node == INT32_MAX - 1) {
        return too_large();
    }
    if (append(&self->listed, &is_listed, 1) < 0 || PyList_Append(self->objects, object) < 0) {
        return -1;
    }
    return (int32_t)node;
}

/* The object's node, new or not; or -1 with an error set. It runs no Python code. */
static inline int32_t
node_of(Walker *self, PyObject *object)
{
    uint32_t *slot = slot_for(self, (uintptr_t)object);
    if (*slot != 0) {
        return node_in(self, slot);
    }
    int32_t node = new_node(self, object, 1);
    if (node < 0) {
        return -1;
    }
    *slot = tag_of(self, (uintptr_t)object) | ((uint32_t)node + 1);
    self->slots_used++;
    return is_outgrown(self) && grow_slots(self) < 0 ? -1 : node;
}

static inline int
record_edge(Walker *self, int32_t target)
{
    if (target < 0) {
        return -1;
    }
    return self->keep_edges ? append(&self->found[TARGETS], &target, sizeof target) : 0;
}

static inline int64_t own_size(const Plan *plan, PyObject *object);

static inline int
leaf_kind(PyObject *object)
{
    const PyTypeObject *type = Py_TYPE(object);
    return type == &PyUnicode_Type ? STR_LEAF
           : type == &PyLong_Type  ? INT_LEAF
           : type == &PyFloat_Type ? FLOAT_LEAF
                                   : NO_LEAF;
}

/* 0 if the object needs a node, and -1 with an error set. It runs no Python code. */
static inline int64_t
leaf_size(const Leaves *leaves, int kind, PyObject *object)
{
    if (kind == NO_LEAF || leaves->plans[kind].type == NULL) {
        return 0;
    }
    if (kind == INT_LEAF) {
        int overflow;
        long value = PyLong_AsLongAndOverflow(object, &overflow);
        if (!overflow && value >= -LARGEST_DIGIT && value <= LARGEST_DIGIT) {
            return leaves->one_digit_int;
        }
    }
    int64_t size = own_size(&leaves->plans[kind], object);
    if (kind == INT_LEAF && size >= 0) {
        size = Py_MAX(size, leaves->smallest_int);
    }
    return size < LEAF_SIZES ? size : 0;
}

static int32_t
new_stand_in(Walker *self, PyObject *object, int kind, int64_t size)
{
    StandIn made = {new_node(self, object, 0), (int16_t)kind, (int16_t)size};
    return made.node < 0 || append(&self->leaves.made, &made, sizeof made) < 0 ? -1 : made.node;
}

static inline int
record_leaf(Walker *self, int32_t stand_in, int64_t size)
{
    self->leaf_bytes += size;
    self->leaves.count++;
    return record_edge(self, stand_in);
}

/* The node of an object that is in a large table, or -1. It spares reading the object itself. */
static inline int32_t
hinted_node(const Walker *self, PyObject *object)
{
    return needs_hints(self) ? node_in(self, slot_for(self, (uintptr_t)object)) : -1;
}

/* An item with a single reference is met only here, if its container is read only once. So it
   stays out of the table, unless Python code, which can reach it by other means, calls `add`. */
static inline int
follow_item(Walker *self, PyObject *item, int read_once, int may_be_leaf)
{
    int32_t node = read_once ? hinted_node(self, item) : -1;
    if (node >= 0) {
        return record_edge(self, node);
    }
    if (!read_once || Py_REFCNT(item) != 1 || (read_once == ONCE_BUT_DICTS && PyDict_Check(item))) {
        return record_edge(self, node_of(self, item));
    }
    int kind = may_be_leaf ? leaf_kind(item) : NO_LEAF;
    int64_t size = leaf_size(&self->leaves, kind, item);
    if (size <= 0) {
        return size < 0 ? -1 : record_edge(self, new_node(self, item, 0));
    }
    int32_t *stand_in = &self->leaves.stand_ins[kind][size];
    if (self->keep_edges && *stand_in <= 0) {
        *stand_in = new_stand_in(self, self->leaves.placeholder, kind, size);
    }
    return record_leaf(self, *stand_in, size);
}

/* Records that were parsed one by one have equal keys that are not the same objects. A key's node
   spells its step, so theirs is a stand-in with a copy of the text, made when a key comes again. */
static inline int
follow_field_name(Walker *self, PyObject *key)
{
    /* The interpreter has one of each shorter text, so it cannot be copied. */
    int is_leaf = Py_REFCNT(key) == 1 && PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) > 1;
    int64_t size = is_leaf ? leaf_size(&self->leaves, STR_LEAF, key) : 0;
    if (size <= 0) {
        return size < 0 ? -1 : follow_item(self, key, ONCE, 0);
    }
    if (!self->keep_edges) {
        return record_leaf(self, 0, size);
    }
    RecentKey *recent = &self->leaves.keys[(size_t)PyObject_Hash(key) % RECENT_KEYS];
    PyObject *text = PyList_GET_ITEM(self->objects, recent->node);
    if (recent->node <= 0 || PyUnicode_Compare(key, text) != 0 || leaf_size(&self->leaves, STR_LEAF, text) != size) {
        int32_t node = new_node(self, key, 0);
        *recent = (RecentKey){Py_MAX(node, 0), 0};
        return record_edge(self, node);
    }
    if (!recent->is_stand_in) {
        PyObject *copy = PyUnicode_FromKindAndData(PyUnicode_KIND(key), PyUnicode_DATA(key), PyUnicode_GET_LENGTH(key));
        int32_t node = copy == NULL ? -1 : new_stand_in(self, copy, STR_LEAF, size);
        Py_XDECREF(copy);
        if (node < 0) {
            return -1;
        }
        *recent = (RecentKey){node, 1};
    }
    return record_leaf(self, recent->node, size);
}

static int
follow_referent(PyObject *child, void *walker)
{
    Walker *self = walker;
    if (child == NULL || child == self->own_class) {
        return 0;
    }
    return follow_item(self, child, self->is_read_once ? ONCE_BUT_DICTS : MAYBE_AGAIN, self->omits_leaves);
}

static int
read_plan(PyObject *tuple, Plan *plan)
{
    PyObject *measure, *fields;
    long long fixed_bytes;
    int number;
    if (!PyArg_Parse(tuple, "(iiLOO!)", &number, &plan->mode, &fixed_bytes, &measure, &PyTuple_Type, &fields)) {
        return -1;
    }
    plan->number = number;
    plan->fixed_bytes = fixed_bytes;
    plan->measure = measure == Py_None ? NULL : Py_NewRef(measure);
    plan->fields = Py_NewRef(fields);
    return 0;
}

static void
clear_plan(Plan *plan)
{
    Py_CLEAR(plan->measure);
    Py_CLEAR(plan->fields);
}

static inline Plan *
plan_slot(Plan *plans, size_t mask, const PyTypeObject *type)
{
    size_t at = (size_t)(((uint64_t)(uintptr_t)type * GOLDEN) >> 32);
    while (plans[at & mask].type != type && plans[at & mask].type != NULL) {
        at++;
    }
    return &plans[at & mask];
}

static int
grow_plans(Walker *self)
{
    size_t mask = self->plan_mask * 2 + 1;
    Plan *plans = new_zeros(mask + 1, sizeof(Plan));
    if (plans == NULL) {
        return -1;
    }
    for (size_t at = 0; at <= self->plan_mask; at++) {
        if (self->plans[at].type != NULL) {
            *plan_slot(plans, mask, self->plans[at].type) = self->plans[at];
        }
    }
    PyMem_Free(self->plans);
    self->plans = plans;
    self->plan_mask = mask;
    return 0;
}

static const Plan *
ask_for_plan(Walker *self, PyTypeObject *type)
{
    if (self->plan_count * 2 > self->plan_mask && grow_plans(self) < 0) {
        return NULL;
    }
    Py_INCREF(type);
    PyObject *answer = PyObject_CallOneArg(self->plan_for, (PyObject *)type);
    Plan *plan = plan_slot(self->plans, self->plan_mask, type);
    if (answer == NULL || read_plan(answer, plan) < 0) {
        plan = NULL;
    }
    else {
        plan->type = type;
        self->plan_count++;
    }
    Py_XDECREF(answer);
    Py_DECREF(type);
    return plan;
}

static inline const Plan *
plan_for_type(Walker *self, PyTypeObject *type)
{
    const Plan *plan = plan_slot(self->plans, self->plan_mask, type);
    return plan->type != NULL ? plan : ask_for_plan(self, type);
}

/* The plans are asked for now, since no Python code may run while a container is being read. */
static int
start_omitting_leaves(Walker *self)
{
    PyTypeObject *const types[LEAF_KINDS] = {&PyFloat_Type, &PyLong_Type, &PyUnicode_Type};
    Leaves *leaves = &self->leaves;
    for (int kind = 0; kind < LEAF_KINDS; kind++) {
        const Plan *plan = plan_for_type(self, types[kind]);
        if (plan == NULL) {
            return -1;
        }
        leaves->plans[kind] = plan->mode == 0 && plan->number != OUTSIDE ? *plan : STOP;
    }
    PyObject *one = PyLong_FromLong(1);
    int64_t size = one == NULL ? -1 : own_size(&leaves->plans[INT_LEAF], one);
    Py_XDECREF(one);
    leaves->one_digit_int = Py_MAX(size, leaves->smallest_int);
    if (size < 0 || !(leaves->placeholder = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type))) {
        return -1;
    }
    if (!(leaves->keys = new_zeros(RECENT_KEYS, sizeof *leaves->keys))) {
        return -1;
    }
    leaves->stand_ins = new_zeros(LEAF_KINDS, sizeof *leaves->stand_ins);
    return leaves->stand_ins == NULL ? -1 : 0;
}

static inline int
starts_like_globals(const Walker *self, PyObject *dict)
{
    Py_ssize_t position = 0;
    PyObject *key;
    return PyDict_Next(dict, &position, &key, NULL) && key == self->name_key;
}

/* Whether a dict is a module's globals; -1 with an error set. */
static int
is_globals(Walker *self, PyObject *dict)
{
    if (!starts_like_globals(self, dict)) {
        return 0;
    }
    PyObject *answer = PyObject_CallOneArg(self->is_namespace, dict);
    if (answer == NULL) {
        return -1;
    }
    int verdict = answer == Py_True;
    Py_DECREF(answer);
    return verdict;
}

/* Whether the program holds an object; -1 with an error set. Such a one has a reference from
   there, one from its parent, and the walker's own. */
static inline int
is_held(Walker *self, PyObject *object)
{
    if (Py_REFCNT(object) < 3 || PySet_GET_SIZE(self->held) == 0) {
        return 0;
    }
    PyObject *address = PyLong_FromVoidPtr(object);
    int verdict = address == NULL ? -1 : PySet_Contains(self->held, address);
    Py_XDECREF(address);
    return verdict;
}

static inline const Plan *
plan_of(Walker *self, Py_ssize_t node, PyObject *object)
{
    if (node < self->first_ordinary) {
        return node == 0 ? &self->root_plan : &STOP;
    }
    if (object == self->leaves.placeholder) {
        return &STOP; /* finish_stand_ins gives it its type */
    }
    PyTypeObject *type = Py_TYPE(object);
    if (type == &PyDict_Type && ((PyDictObject *)object)->ma_values != NULL) {
        type = (PyTypeObject *)self->split_dict;
    }
    else if (type == &PyDict_Type) {
        int verdict = is_globals(self, object);
        if (verdict != 0) {
            return verdict < 0 ? NULL : &STOP;
        }
    }
    const Plan *plan = plan_for_type(self, type);
    if (plan == NULL) {
        return NULL;
    }
    int verdict = plan->mode == 0 || (plan->mode & ARRAY) ? 0 : is_held(self, object);
    return verdict == 0 ? plan : verdict < 0 ? NULL : &STOP;
}

/* -1 with an error set. */
static inline int64_t
own_size(const Plan *plan, PyObject *object)
{
    int64_t size = plan->fixed_bytes;
    if (plan->measure == NULL) {
        /* it is all fixed */
    }
    else if (PyUnicode_CheckExact(object) && PyUnicode_IS_COMPACT_ASCII(object)) {
        size += (int64_t)sizeof(PyASCIIObject) + PyUnicode_GET_LENGTH(object) + 1;
        size += wide_copy_bytes(object);
    }
    else if (PyBytes_CheckExact(object)) {
        size += PyBytes_Type.tp_basicsize + PyBytes_GET_SIZE(object);
    }
    else {
        PyObject *measured = PyObject_Vectorcall(plan->measure, &object, 1, NULL);
        if (measured == NULL) {
            return -1;
        }
        Py_ssize_t value = PyLong_AsSsize_t(measured);
        Py_DECREF(measured);
        if (value == -1 && PyErr_Occurred()) {
            return -1;
        }
        size += value;
    }
    return size;
}

static inline int
record_size(Walker *self, const Plan *plan, PyObject *object)
{
    int64_t size = own_size(plan, object);
    if (size < 0 || append(&self->found[SIZES], &size, sizeof size) < 0) {
        return -1;
    }
    return append(&self->found[TYPES], &plan->number, sizeof plan->number);
}

static int
hint_referent(PyObject *child, void *walker)
{
    Walker *self = walker;
    hint(self, child);
    return self->hint_count >= self->hint_stop;
}

static inline void
hint_items(Walker *self, PyObject *sequence)
{
    for (Py_ssize_t at = 0; at < Py_MIN(Py_SIZE(sequence), MOST_HINTED); at++) {
        hint(self, PySequence_Fast_ITEMS(sequence)[at]);
    }
}

/* Hints the next `count` entries, and moves `*position` past them. */
static inline void
hint_entries(Walker *self, PyObject *dict, Py_ssize_t *position, int count)
{
    PyObject *key, *value;
    for (; count > 0 && PyDict_Next(dict, position, &key, &value); count--) {
        hint(self, value);
        hint(self, key);
    }
}

/* What a field holds, if it is a plain member; else NULL. The reference is borrowed. */
static inline PyObject *
stored_in(PyObject *field, PyObject *object)
{
    if (!Py_IS_TYPE(field, &PyMemberDescr_Type)) {
        return NULL;
    }
    return *(PyObject **)((char *)object + ((PyMemberDescrObject *)field)->d_member->offset);
}

/* The object that waits `distance` nodes ahead, if its plan is known and leads on. */
static inline PyObject *
waiting(const Walker *self, Py_ssize_t distance, const Plan **plan)
{
    if (self->expanded + distance >= PyList_GET_SIZE(self->objects)) {
        return NULL;
    }
    PyObject *object = PyList_GET_ITEM(self->objects, self->expanded + distance);
    *plan = plan_slot(self->plans, self->plan_mask, Py_TYPE(object));
    return (*plan)->mode ? object : NULL;
}

/* As a node comes nearer, fetch its array of items, then its referents, then its constants' items. */
static inline void
look_ahead(Walker *self)
{
    const Plan *plan;
    PyObject *object;
    if ((object = waiting(self, LOOK_AHEAD, &plan)) != NULL) {
        PREFETCH((char *)object + 64);
        if (PyDict_CheckExact(object)) {
            PREFETCH(((PyDictObject *)object)->ma_keys);
            PREFETCH((char *)((PyDictObject *)object)->ma_keys + 64);
        }
        else if (PyList_CheckExact(object)) {
            PREFETCH(((PyListObject *)object)->ob_item);
        }
    }
    if ((object = waiting(self, LOOK_AHEAD / 2, &plan)) != NULL) {
        Py_ssize_t position = 0;
        if (PyDict_Check(object)) {
            hint_entries(self, object, &position, MOST_HINTED / 2);
        }
        else if (PyList_Check(object) || PyTuple_Check(object)) {
            hint_items(self, object);
        }
        else if ((plan->mode & TRAVERSE) && Py_TYPE(object)->tp_traverse != NULL && PyObject_IS_GC(object)) {
            self->hint_stop = self->hint_count + MOST_HINTED;
            (void)Py_TYPE(object)->tp_traverse(object, hint_referent, self);
        }
        for (Py_ssize_t at = 0; (plan->mode & ABSORBS) && at < PyTuple_GET_SIZE(plan->fields); at++) {
            PyObject *value = stored_in(PyTuple_GET_ITEM(plan->fields, at), object);
            PREFETCH(value);
            hint(self, value);
        }
    }
    if ((object = waiting(self, LOOK_AHEAD / 4, &plan)) != NULL && (plan->mode & ABSORBS)) {
        for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(plan->fields); at++) {
            PyObject *value = stored_in(PyTuple_GET_ITEM(plan->fields, at), object);
            if (value != NULL && PyTuple_CheckExact(value) && Py_REFCNT(value) == 1) {
                hint_items(self, value);
            }
        }
    }
}

/* Python code, and so another thread, can run only at the check for Ctrl-C. The length and items
   are read afresh each turn, and PyDict_Next checks its bounds, so a change there is harmless. */
static inline int
follow_children(Walker *self, int mode, PyObject *object)
{
    int read_once = mode & TRAVERSE ? MAYBE_AGAIN : ONCE, omits = self->omits_leaves;
    if ((mode & SEQUENCE) && (PyList_Check(object) || PyTuple_Check(object))) {
        for (Py_ssize_t at = 0; at < Py_SIZE(object); at++) {
            PyObject **items = PySequence_Fast_ITEMS(object);
            if (at + MOST_HINTED < Py_SIZE(object)) {
                PREFETCH(items[at + MOST_HINTED]);
                if (needs_hints(self)) {
                    hint(self, items[at + MOST_HINTED]);
                }
            }
            if ((items[at] != NULL && follow_item(self, items[at], read_once, omits) < 0) || INTERRUPTED(at)) {
                return -1;
            }
        }
    }
    else if ((mode & (DICT | VALUES)) && PyDict_Check(object)) {
        /* A split dict shares its keys with a class, and its values with an instance. */
        read_once = ((PyDictObject *)object)->ma_values == NULL ? read_once : MAYBE_AGAIN;
        /* A snapshot chooses among a module's variables by their nodes. */
        omits = omits && !starts_like_globals(self, object);
        int is_record = omits && read_once && 2 * PyDict_GET_SIZE(object) <= RECORD_EDGES;
        PyObject *key, *value;
        Py_ssize_t ahead = MOST_HINTED / 2;
        int hints = needs_hints(self) && PyDict_GET_SIZE(object) > ahead;
        for (Py_ssize_t position = 0, turn = 0; PyDict_Next(object, &position, &key, &value); turn++) {
            hint_entries(self, object, &ahead, hints);
            if (follow_item(self, value, read_once, omits) < 0
                || ((mode & DICT) && (is_record ? follow_field_name(self, key) : follow_item(self, key, read_once, 0)) < 0)
                || INTERRUPTED(turn)) {
                return -1;
            }
        }
    }
    traverseproc traverse = Py_TYPE(object)->tp_traverse;
    if ((mode & TRAVERSE) && traverse != NULL && PyObject_IS_GC(object)) {
        self->own_class = (PyObject *)Py_TYPE(object);
        self->is_read_once = mode & READ_ONCE;
        if (traverse(object, follow_referent, self) != 0 && PyErr_Occurred()) {
            return -1;
        }
    }
    return 0;
}

/* A constant with no references but the `known` ones counts as bytes of the node being expanded. */
static int
absorb(Walker *self, PyObject *item, Py_ssize_t known, int depth)
{
    int32_t node = hinted_node(self, item);
    if (node >= 0) {
        return record_edge(self, node);
    }
    int is_tuple = PyTuple_CheckExact(item);
    const Plan *plan = plan_slot(self->plans, self->plan_mask, Py_TYPE(item));
    if (Py_REFCNT(item) != known || plan->type == NULL || depth == DEEPEST_ABSORBED
        || !(is_tuple || PyBytes_CheckExact(item) || PyUnicode_CheckExact(item))) {
        return record_edge(self, node_of(self, item));
    }
    int64_t size = own_size(plan, item);
    if (size < 0) {
        return -1;
    }
    INT64S(self->found[SIZES].bytes)[self->expanded] += size;
    for (Py_ssize_t at = 0; is_tuple && at < PyTuple_GET_SIZE(item); at++) {
        if (absorb(self, PyTuple_GET_ITEM(item, at), 1, depth + 1) < 0) {
            return -1;
        }
    }
    return 0;
}

static int
follow_fields(Walker *self, PyObject *fields, PyObject *object, int absorbs)
{
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(fields); at++) {
        PyObject *field = PyTuple_GET_ITEM(fields, at);
        PyObject *value = Py_TYPE(field)->tp_descr_get(field, object, NULL);
        if (value == NULL) {
            if (!PyErr_ExceptionMatches(PyExc_AttributeError)) {
                return -1;
            }
            PyErr_Clear(); /* it is not set */
            continue;
        }
        int status = absorbs ? absorb(self, value, 2, 0) : record_edge(self, node_of(self, value));
        Py_DECREF(value);
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

static int
append_node(PyObject *list, Py_ssize_t node)
{
    PyObject *number = PyLong_FromSsize_t(node);
    int status = number == NULL ? -1 : PyList_Append(list, number);
    Py_XDECREF(number);
    return status;
}

static inline Py_ssize_t
item_count(PyObject *object)
{
    return PyDict_Check(object) ? PyDict_GET_SIZE(object)
           : PyList_Check(object) || PyTuple_Check(object) ? Py_SIZE(object) : 0;
}

/* Follows a node's items and referents, and adds its leaves' bytes to its own. */
static inline int
read_node(Walker *self, Py_ssize_t node, int mode, PyObject *object)
{
    Leaves *leaves = &self->leaves;
    if (leaves->stand_ins == NULL && PyList_GET_SIZE(self->objects) + item_count(object) >= leaves->from_count
        && start_omitting_leaves(self) < 0) {
        return -1;
    }
    self->omits_leaves = leaves->stand_ins != NULL && !(mode & (ARRAY | DESCRIBED | FIELDS));
    self->leaf_bytes = 0;
    if (follow_children(self, mode, object) < 0) {
        return -1;
    }
    if (self->leaf_bytes == 0) {
        return 0;
    }
    INT64S(self->found[SIZES].bytes)[node] += self->leaf_bytes;
    Parent parent = {(int32_t)node, mode};
    return append(&leaves->parents, &parent, sizeof parent);
}

static inline int
expand(Walker *self, Py_ssize_t node, PyObject *arrays, PyObject *described)
{
    if (node + 2 * LOOK_AHEAD < PyList_GET_SIZE(self->objects)) {
        PREFETCH(PyList_GET_ITEM(self->objects, node + 2 * LOOK_AHEAD));
    }
    if (needs_hints(self)) {
        look_ahead(self);
    }
    PyObject *object = PyList_GET_ITEM(self->objects, node);
    const Plan *plan = plan_of(self, node, object);
    if (plan == NULL || record_size(self, plan, object) < 0) {
        return -1;
    }
    int mode = plan->mode;
    PyObject *fields = plan->fields; /* asking for another plan may move this one */
    if (leaf_kind(object) != NO_LEAF) {
        self->leaves.last_with_node = node;
    }
    if (mode != 0) {
        if (((mode & ARRAY) && append_node(arrays, node) < 0)
            || ((mode & DESCRIBED) && append_node(described, node) < 0)
            || read_node(self, node, mode, object) < 0
            || ((mode & FIELDS) && follow_fields(self, fields, object, mode & ABSORBS) < 0)) {
            return -1;
        }
    }
    if (!self->keep_edges) {
        return 0;
    }
    Py_ssize_t edges = self->found[TARGETS].used / (Py_ssize_t)sizeof(int32_t);
    int32_t offset = (int32_t)edges;
    return edges >= INT32_MAX ? too_large() : append(&self->found[OFFSETS], &offset, sizeof offset);
}

typedef struct {
    Walker *walker;
    PyObject *own_class;
    int32_t node, first_later;
    Py_ssize_t position;
} Rereading;

static int
relink_leaf(PyObject *item, void *argument)
{
    Rereading *reading = argument;
    Walker *self = reading->walker;
    if (item == NULL || item == reading->own_class) {
        return 0;
    }
    Py_ssize_t position = reading->position++;
    int kind = Py_REFCNT(item) == 1 ? NO_LEAF : leaf_kind(item);
    int32_t target = kind == NO_LEAF ? -1 : node_in(self, slot_for(self, (uintptr_t)item));
    int64_t size = target < reading->first_later ? 0 : leaf_size(&self->leaves, kind, item);
    int64_t *parents_size = &INT64S(self->found[SIZES].bytes)[reading->node];
    if (size <= 0 || size > *parents_size) {
        return size < 0 ? -1 : 0;
    }
    if (self->keep_edges) {
        const int32_t *offsets = INT32S(self->found[OFFSETS].bytes) + reading->node;
        int32_t *targets = INT32S(self->found[TARGETS].bytes) + offsets[0];
        const int16_t *leaf_sizes = (const int16_t *)PyByteArray_AS_STRING(self->found[LEAF_BYTES].bytes);
        if (position >= offsets[1] - offsets[0] || leaf_sizes[targets[position]] != size) {
            return 0; /* another thread has changed the container */
        }
        targets[position] = target;
    }
    *parents_size -= size;
    self->leaves.count--;
    return 0;
}

/* It reads as follow_children does, but runs no Python code. */
static int
reread(Rereading *reading, int mode, PyObject *object)
{
    int status = 0;
    if (mode & TRAVERSE) {
        traverseproc traverse = Py_TYPE(object)->tp_traverse;
        reading->own_class = (PyObject *)Py_TYPE(object);
        return traverse == NULL ? 0 : traverse(object, relink_leaf, reading);
    }
    if (PyDict_Check(object)) {
        PyObject *key, *value;
        for (Py_ssize_t position = 0; status == 0 && PyDict_Next(object, &position, &key, &value);) {
            status = relink_leaf(value, reading) < 0 ? -1 : mode & DICT ? relink_leaf(key, reading) : 0;
        }
        return status;
    }
    for (Py_ssize_t at = 0; status == 0 && at < Py_SIZE(object); at++) {
        PyObject **items = PySequence_Fast_ITEMS(object);
        if (at + LOOK_AHEAD < Py_SIZE(object)) {
            PREFETCH(items[at + LOOK_AHEAD]);
        }
        status = relink_leaf(items[at], reading);
    }
    return status;
}

/* Between two runs, an adapter may have taken a leaf out of a container that was read already, and
   so given it a node after all. The container's edge then goes to that node, which counts once. */
static int
relink_leaves(Walker *self)
{
    const Leaves *leaves = &self->leaves;
    const Parent *parents = (const Parent *)PyByteArray_AS_STRING(leaves->parents.bytes);
    const int32_t *run_ends = INT32S(leaves->run_ends.bytes);
    Py_ssize_t run = 0, runs = leaves->run_ends.used / (Py_ssize_t)sizeof(int32_t);
    for (Py_ssize_t at = 0; at < leaves->parents.used / (Py_ssize_t)sizeof(Parent); at++) {
        while (run < runs && run_ends[run] <= parents[at].node) {
            run++;
        }
        if (run == runs || run_ends[run] > leaves->last_with_node) {
            break;
        }
        Rereading reading = {self, NULL, parents[at].node, run_ends[run], 0};
        if (INTERRUPTED(at) || reread(&reading, parents[at].mode, PyList_GET_ITEM(self->objects, reading.node)) != 0) {
            return -1;
        }
    }
    return 0;
}

static inline Py_ssize_t
stand_in_count(const Walker *self)
{
    return self->leaves.made.used / (Py_ssize_t)sizeof(StandIn);
}

/* Gives each stand-in its leaves' type, and in a column of its own their size. */
static int
finish_stand_ins(Walker *self)
{
    Column *column = &self->found[LEAF_BYTES];
    if (!self->keep_edges || self->leaves.parents.used == 0) {
        return 0;
    }
    if (resize_column(column->bytes, PyList_GET_SIZE(self->objects) * (Py_ssize_t)sizeof(int16_t)) < 0) {
        return -1;
    }
    column->used = PyByteArray_GET_SIZE(column->bytes);
    int16_t *sizes = memset(PyByteArray_AS_STRING(column->bytes), 0, column->used);
    const StandIn *made = (const StandIn *)PyByteArray_AS_STRING(self->leaves.made.bytes);
    for (Py_ssize_t at = 0; at < stand_in_count(self) && made[at].node < self->expanded; at++) {
        sizes[made[at].node] = made[at].size;
        INT32S(self->found[TYPES].bytes)[made[at].node] = self->leaves.plans[made[at].kind].number;
    }
    return 0;
}

static int
require_table(const Walker *self)
{
    if (self->slots == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "the walk is over");
        return -1;
    }
    return 0;
}

static inline int
report_progress(Walker *self, PyObject *advance)
{
    Py_ssize_t more = self->expanded + self->leaves.count - self->reported;
    if (more < PROGRESS_STEP) {
        return 0;
    }
    self->reported += more;
    PyObject *answer = PyObject_CallFunction(advance, "n", more);
    Py_XDECREF(answer);
    return answer == NULL ? -1 : 0;
}

static PyObject *
walker_run(PyObject *op, PyObject *advance)
{
    Walker *self = (Walker *)op;
    PyObject *arrays = PyList_New(0), *described = PyList_New(0), *result = NULL;
    if (arrays == NULL || described == NULL || require_table(self) < 0) {
        goto done;
    }
    for (; self->expanded < PyList_GET_SIZE(self->objects); self->expanded++) {
        if (INTERRUPTED(self->expanded) || report_progress(self, advance) < 0
            || expand(self, self->expanded, arrays, described) < 0) {
            goto done;
        }
    }
    int32_t end = (int32_t)self->expanded;
    if (append(&self->leaves.run_ends, &end, sizeof end) == 0) {
        result = PyTuple_Pack(2, arrays, described);
    }
done:
    Py_XDECREF(arrays);
    Py_XDECREF(described);
    return result;
}

static PyObject *
walker_add_referents(PyObject *op, PyObject *list)
{
    Walker *self = (Walker *)op;
    if (!PyList_Check(list)) {
        return PyErr_Format(PyExc_TypeError, "add takes a list");
    }
    PyObject *nodes = require_table(self) < 0 ? NULL : new_column(PyList_GET_SIZE(list), sizeof(int32_t));
    if (nodes == NULL) {
        return NULL;
    }
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list); at++) {
        if ((INT32S(nodes)[at] = node_of(self, PyList_GET_ITEM(list, at))) < 0) {
            Py_DECREF(nodes);
            return NULL;
        }
    }
    return nodes;
}

static PyObject *
walker_add(PyObject *op, PyObject *list)
{
    Walker *self = (Walker *)op;
    return require_table(self) < 0 || list_all(self) < 0 ? NULL : walker_add_referents(op, list);
}

static PyObject *
walker_start(PyObject *op, PyObject *args)
{
    Walker *self = (Walker *)op;
    PyObject *root, *plan, *excluded, *held;
    if (!PyArg_ParseTuple(args, "OOOO!", &root, &plan, &excluded, &PySet_Type, &held)
        || require_table(self) < 0) {
        return NULL;
    }
    Py_SETREF(self->held, Py_NewRef(held));
    clear_plan(&self->root_plan);
    if (read_plan(plan, &self->root_plan) < 0 || node_of(self, root) < 0) {
        return NULL;
    }
    PyObject *nodes = walker_add(op, excluded);
    if (nodes == NULL) {
        return NULL;
    }
    Py_DECREF(nodes);
    self->first_ordinary = PyList_GET_SIZE(self->objects);
    Py_RETURN_NONE;
}

static inline uintptr_t
address_at(PyObject *list, const int64_t *addresses, Py_ssize_t at)
{
    return list != NULL ? (uintptr_t)PyList_GET_ITEM(list, at) : (uintptr_t)addresses[at];
}

static PyObject *
walker_find(PyObject *op, PyObject *argument)
{
    Walker *self = (Walker *)op;
    PyObject *list = PyList_Check(argument) ? argument : NULL;
    Py_buffer view = {0};
    if (require_table(self) < 0 || (list == NULL && PyObject_GetBuffer(argument, &view, PyBUF_C_CONTIGUOUS) < 0)) {
        return NULL;
    }
    Py_ssize_t count = list != NULL ? PyList_GET_SIZE(list) : view.len / (Py_ssize_t)sizeof(int64_t);
    PyObject *nodes = new_column(count, sizeof(int32_t));
    for (Py_ssize_t at = 0; nodes != NULL && at < count; at++) {
        if (at + 2 * HINTS < count) {
            hint(self, (void *)address_at(list, view.buf, at + 2 * HINTS));
        }
        INT32S(nodes)[at] = node_in(self, slot_for(self, address_at(list, view.buf, at)));
    }
    PyBuffer_Release(&view);
    return nodes;
}

static PyObject *
walker_addresses(PyObject *op, PyObject *argument)
{
    Walker *self = (Walker *)op;
    Py_buffer view;
    if (PyObject_GetBuffer(argument, &view, PyBUF_C_CONTIGUOUS) < 0) {
        return NULL;
    }
    const int32_t *nodes = view.buf;
    Py_ssize_t count = view.len / (Py_ssize_t)sizeof(int32_t);
    PyObject *addresses = new_column(count, sizeof(int64_t));
    for (Py_ssize_t at = 0; addresses != NULL && at < count; at++) {
        PyObject *object = PyList_GetItem(self->objects, nodes[at]);
        if (object == NULL) {
            Py_CLEAR(addresses);
        }
        else {
            INT64S(addresses)[at] = (int64_t)(uintptr_t)object;
        }
    }
    PyBuffer_Release(&view);
    return addresses;
}

static PyObject *
walker_results(PyObject *op, PyObject *Py_UNUSED(ignored))
{
    Walker *self = (Walker *)op;
    if (require_table(self) < 0 || finish_stand_ins(self) < 0 || relink_leaves(self) < 0) {
        return NULL;
    }
    self->leaves.parents.used = 0;
    return PyByteArray_Resize(self->leaves.parents.bytes, 0) < 0 ? NULL : hand_over(self->found, RESULTS);
}

static PyObject *
walker_omit_leaves(PyObject *op, PyObject *args)
{
    Leaves *leaves = &((Walker *)op)->leaves;
    unsigned char smallest_int;
    if (!PyArg_ParseTuple(args, "nb", &leaves->from_count, &smallest_int)) {
        return NULL;
    }
    leaves->smallest_int = smallest_int;
    Py_RETURN_NONE;
}

static PyObject *
walker_count(PyObject *op, PyObject *Py_UNUSED(ignored))
{
    const Walker *self = (Walker *)op;
    return PyLong_FromSsize_t(PyList_GET_SIZE(self->objects) - stand_in_count(self) + self->leaves.count);
}

static PyObject *
walker_types(PyObject *op, PyObject *Py_UNUSED(ignored))
{
    const Column *types = &((Walker *)op)->found[TYPES];
    return PyBytes_FromStringAndSize(PyByteArray_AS_STRING(types->bytes), types->used);
}

static PyObject *
walker_forget(PyObject *op, PyObject *Py_UNUSED(ignored))
{
    Walker *self = (Walker *)op;
    PyMem_Free(self->slots);
    self->slots = NULL;
    self->listed.used = 0;
    return PyByteArray_Resize(self->listed.bytes, 0) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
walker_objects(PyObject *op, void *Py_UNUSED(closure))
{
    return Py_NewRef(((Walker *)op)->objects);
}

static PyObject *
walker_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *plan_for, *is_namespace, *split_dict;
    int keep_edges;
    if (!PyArg_ParseTuple(args, "OOO!p", &plan_for, &is_namespace, &PyType_Type, &split_dict, &keep_edges)) {
        return NULL;
    }
    Walker *self = (Walker *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->plan_for = Py_NewRef(plan_for);
    self->is_namespace = Py_NewRef(is_namespace);
    self->split_dict = Py_NewRef(split_dict);
    self->keep_edges = keep_edges;
    self->slot_mask = FIRST_SLOTS - 1;
    self->node_mask = 0xFFFFF;
    self->plan_mask = FIRST_PLANS - 1;
    self->leaves.from_count = PY_SSIZE_T_MAX;
    int32_t zero = 0;
    if (!(self->slots = PyMem_Calloc(FIRST_SLOTS, sizeof(uint32_t)))
        || !(self->plans = PyMem_Calloc(FIRST_PLANS, sizeof(Plan)))
        || !(self->name_key = PyUnicode_InternFromString("__name__"))
        || !(self->held = PySet_New(NULL))
        || !(self->objects = PyList_New(0))
        || !(self->listed.bytes = new_column(0, 1))
        || !(self->found[SIZES].bytes = new_column(0, 1))
        || !(self->found[TYPES].bytes = new_column(0, 1))
        || !(self->found[OFFSETS].bytes = new_column(0, 1))
        || !(self->found[TARGETS].bytes = new_column(0, 1))
        || !(self->found[LEAF_BYTES].bytes = new_column(0, 1))
        || !(self->leaves.made.bytes = new_column(0, 1))
        || !(self->leaves.parents.bytes = new_column(0, 1))
        || !(self->leaves.run_ends.bytes = new_column(0, 1))
        || append(&self->found[OFFSETS], &zero, sizeof zero) < 0) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    /* Otherwise each collection during a dig would go through every object walked. */
    PyObject_GC_UnTrack(self->objects);
    return (PyObject *)self;
}

static void
walker_dealloc(PyObject *op)
{
    Walker *self = (Walker *)op;
    for (size_t at = 0; self->plans != NULL && at <= self->plan_mask; at++) {
        clear_plan(&self->plans[at]);
    }
    PyMem_Free(self->plans);
    PyMem_Free(self->slots);
    clear_plan(&self->root_plan);
    Py_XDECREF(self->objects);
    Py_XDECREF(self->plan_for);
    Py_XDECREF(self->is_namespace);
    Py_XDECREF(self->split_dict);
    Py_XDECREF(self->name_key);
    Py_XDECREF(self->held);
    Py_XDECREF(self->listed.bytes);
    PyMem_Free(self->leaves.stand_ins);
    PyMem_Free(self->leaves.keys);
    Py_XDECREF(self->leaves.made.bytes);
    Py_XDECREF(self->leaves.placeholder);
    Py_XDECREF(self->leaves.parents.bytes);
    Py_XDECREF(self->leaves.run_ends.bytes);
    for (int at = 0; at < RESULTS; at++) {
        Py_XDECREF(self->found[at].bytes);
    }
    PyTypeObject *type = Py_TYPE(op);
    type->tp_free(op);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"add", walker_add, METH_O, NULL},
    {"add_referents", walker_add_referents, METH_O, NULL},
    {"addresses", walker_addresses, METH_O, NULL},
    {"count", walker_count, METH_NOARGS, NULL},
    {"find", walker_find, METH_O, NULL},
    {"forget", walker_forget, METH_NOARGS, NULL},
    {"omit_leaves", walker_omit_leaves, METH_VARARGS, NULL},
    {"results", walker_results, METH_NOARGS, NULL},
    {"run", walker_run, METH_O, NULL},
    {"start", walker_start, METH_VARARGS, NULL},
    {"types", walker_types, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef getters[] = {
    {"objects", walker_objects, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, walker_new},
    {Py_tp_dealloc, walker_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, getters},
    {0, NULL},
};

PyType_Spec memdig_walker_spec = {
    .name = "memdig._live.kernels._speedups.Walker",
    .basicsize = sizeof(Walker),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
