/* Expands plain objects. What to do with each type is decided in Python, and asked once. */
#include "speedups.h"

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

#define FIRST_SLOTS 256
#define FIRST_PLANS 64
#define LOOK_AHEAD 8
#define DEEPEST_ABSORBED 4
#define PROGRESS_STEP 65536
#define SLOTS_IN_CACHE (1 << 16)

enum { SIZES, TYPES, OFFSETS, TARGETS, RESULTS };

typedef struct {
    PyTypeObject *type; /* NULL in an empty slot; the planner keeps it alive */
    PyObject *measure;
    PyObject *fields; /* a tuple of descriptors */
    int64_t fixed_bytes;
    int32_t number;
    int mode;
} Plan;

typedef struct {
    PyObject_HEAD
    PyObject *objects; /* a list; an object's place in it is its node */
    PyObject *plan_for;
    PyObject *is_namespace;
    PyObject *split_dict; /* the class that stands for dicts that share their keys */
    PyObject *name_key;
    PyObject *held; /* a set of the ids of the program's objects, which grows during the walk */
    int keep_edges;

    /* Open addressing, at most half full. A slot holds a node plus one, or zero. */
    uint32_t *slots;
    size_t slot_mask, slots_used;
    /* A byte for each node from `all_listed` on: whether it is in the table. See follow_item. */
    Column listed;
    Py_ssize_t all_listed;

    Plan *plans;
    size_t plan_mask, plan_count;
    Plan root_plan;

    Py_ssize_t first_ordinary, expanded;
    /* Of the object being traversed. */
    PyObject *own_class;
    int is_read_once;
    Column found[RESULTS];
} Walker;

static const Plan STOP = {NULL, NULL, NULL, 0, OUTSIDE, 0};

/* Objects in one page get neighbouring slots, and step alike when they collide. Objects made
   together are walked together, so the table is mostly read from the cache. */
static inline size_t
first_slot(uintptr_t address)
{
    return (size_t)(((uint64_t)(address >> 12) * GOLDEN) >> 32) + ((address >> 4) & 0xFF);
}

static inline uint32_t *
slot_for(const Walker *self, uintptr_t address)
{
    size_t stride = (size_t)(((uint64_t)(address >> 12) * GOLDEN) >> 11) | 1;
    for (size_t at = first_slot(address);; at += stride) {
        uint32_t *slot = &self->slots[at & self->slot_mask];
        if (*slot == 0 || (uintptr_t)PyList_GET_ITEM(self->objects, *slot - 1) == address) {
            return slot;
        }
    }
}

static inline void
list_node(Walker *self, Py_ssize_t node)
{
    *slot_for(self, (uintptr_t)PyList_GET_ITEM(self->objects, node)) = (uint32_t)node + 1;
}

static int
grow_slots(Walker *self)
{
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
    if (self->slots_used * 2 > self->slot_mask) {
        return grow_slots(self);
    }
    for (Py_ssize_t node = first; node < count; node++) {
        list_node(self, node);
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
        return (int32_t)(*slot - 1);
    }
    int32_t node = new_node(self, object, 1);
    if (node < 0) {
        return -1;
    }
    *slot = (uint32_t)node + 1;
    return ++self->slots_used * 2 > self->slot_mask && grow_slots(self) < 0 ? -1 : node;
}

static inline int
record_edge(Walker *self, int32_t target)
{
    if (target < 0) {
        return -1;
    }
    return self->keep_edges ? append(&self->found[TARGETS], &target, sizeof target) : 0;
}

/* An item with a single reference is met only here, if its container is read only once. So it
   stays out of the table, unless Python code, which can reach it by other means, calls `add`. */
static inline int
follow_item(Walker *self, PyObject *item, int read_once)
{
    int is_only_here = read_once && Py_REFCNT(item) == 1;
    return record_edge(self, is_only_here ? new_node(self, item, 0) : node_of(self, item));
}

static int
follow_referent(PyObject *child, void *walker)
{
    Walker *self = walker;
    if (child == NULL || child == self->own_class) {
        return 0;
    }
    /* An instance's dict is listed, since `find` will be asked for it. */
    return follow_item(self, child, self->is_read_once && !PyDict_Check(child));
}

static int
prefetch_referent(PyObject *child, void *walker)
{
    const Walker *self = walker;
    PREFETCH(child);
    PREFETCH(&self->slots[first_slot((uintptr_t)child) & self->slot_mask]);
    return 0;
}

static int
prefetch_listed(PyObject *child, void *walker)
{
    const Walker *self = walker;
    uint32_t slot = self->slots[first_slot((uintptr_t)child) & self->slot_mask];
    PREFETCH(PySequence_Fast_ITEMS(self->objects) + slot - (slot != 0));
    return 0;
}

/* In a large graph of instances nearly all the time goes on waiting for memory, unless what the
   next few refer to has been asked for already. */
static inline void
look_ahead(Walker *self, Py_ssize_t node, PyTypeObject *type)
{
    if (self->slot_mask < SLOTS_IN_CACHE || node + LOOK_AHEAD >= PyList_GET_SIZE(self->objects)) {
        return;
    }
    PyObject *far = PyList_GET_ITEM(self->objects, node + LOOK_AHEAD / 2);
    PyObject *near = PyList_GET_ITEM(self->objects, node + LOOK_AHEAD / 4);
    if (Py_TYPE(far) == type && Py_TYPE(near) == type && PyType_IS_GC(type)) {
        (void)type->tp_traverse(far, prefetch_referent, self);
        (void)type->tp_traverse(near, prefetch_listed, self);
    }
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

/* Whether a dict is a module's globals; -1 with an error set. */
static int
is_globals(Walker *self, PyObject *dict)
{
    Py_ssize_t position = 0;
    PyObject *key;
    if (!PyDict_Next(dict, &position, &key, NULL) || key != self->name_key) {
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
    const Plan *plan = plan_slot(self->plans, self->plan_mask, type);
    if (plan->type == NULL && (plan = ask_for_plan(self, type)) == NULL) {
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
#if PY_VERSION_HEX < 0x030C0000
        if (((PyASCIIObject *)object)->wstr != NULL) {
            size += (PyUnicode_GET_LENGTH(object) + 1) * (int64_t)sizeof(wchar_t);
        }
#endif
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

/* Python code, and so another thread, can run only at the check for Ctrl-C. The length and items
   are read afresh each turn, and PyDict_Next checks its bounds, so a change there is harmless. */
static inline int
follow_children(Walker *self, int mode, PyObject *object)
{
    int read_once = !(mode & TRAVERSE);
    if ((mode & SEQUENCE) && (PyList_Check(object) || PyTuple_Check(object))) {
        for (Py_ssize_t at = 0; at < Py_SIZE(object); at++) {
            PyObject **items = PySequence_Fast_ITEMS(object);
            if (at + LOOK_AHEAD < Py_SIZE(object)) {
                PREFETCH(items[at + LOOK_AHEAD]);
            }
            if ((items[at] != NULL && follow_item(self, items[at], read_once) < 0) || INTERRUPTED(at)) {
                return -1;
            }
        }
    }
    else if ((mode & (DICT | VALUES)) && PyDict_Check(object)) {
        /* A split dict shares its keys with a class, and its values with an instance. */
        read_once &= ((PyDictObject *)object)->ma_values == NULL;
        PyObject *key, *value;
        for (Py_ssize_t position = 0, turn = 0; PyDict_Next(object, &position, &key, &value); turn++) {
            if (follow_item(self, value, read_once) < 0
                || ((mode & DICT) && follow_item(self, key, read_once) < 0) || INTERRUPTED(turn)) {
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
        (void)prefetch_referent(PyTuple_GET_ITEM(item, at), self);
    }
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

static inline int
expand(Walker *self, Py_ssize_t node, PyObject *arrays, PyObject *described)
{
    if (node + LOOK_AHEAD < PyList_GET_SIZE(self->objects)) {
        PREFETCH(PyList_GET_ITEM(self->objects, node + LOOK_AHEAD));
    }
    PyObject *object = PyList_GET_ITEM(self->objects, node);
    const Plan *plan = plan_of(self, node, object);
    if (plan == NULL || record_size(self, plan, object) < 0) {
        return -1;
    }
    int mode = plan->mode;
    if (mode & READ_ONCE) {
        look_ahead(self, node, Py_TYPE(object));
    }
    if (mode != 0) {
        if (((mode & ARRAY) && append_node(arrays, node) < 0)
            || ((mode & DESCRIBED) && append_node(described, node) < 0)
            || follow_children(self, mode, object) < 0
            || ((mode & FIELDS) && follow_fields(self, plan->fields, object, mode & ABSORBS) < 0)) {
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
report_progress(const Walker *self, PyObject *advance)
{
    if (self->expanded % PROGRESS_STEP != PROGRESS_STEP - 1) {
        return 0;
    }
    PyObject *answer = PyObject_CallFunction(advance, "i", PROGRESS_STEP);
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
    result = PyTuple_Pack(2, arrays, described);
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

static PyObject *
walker_find(PyObject *op, PyObject *argument)
{
    Walker *self = (Walker *)op;
    Py_buffer view;
    if (require_table(self) < 0 || PyObject_GetBuffer(argument, &view, PyBUF_C_CONTIGUOUS) < 0) {
        return NULL;
    }
    const int64_t *addresses = view.buf;
    Py_ssize_t count = view.len / (Py_ssize_t)sizeof(int64_t);
    PyObject *nodes = new_column(count, sizeof(int32_t));
    for (Py_ssize_t at = 0; nodes != NULL && at < count; at++) {
        INT32S(nodes)[at] = (int32_t)*slot_for(self, (uintptr_t)addresses[at]) - 1;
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
    return hand_over(((Walker *)op)->found, RESULTS);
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
    self->plan_mask = FIRST_PLANS - 1;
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
    {"find", walker_find, METH_O, NULL},
    {"forget", walker_forget, METH_NOARGS, NULL},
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
