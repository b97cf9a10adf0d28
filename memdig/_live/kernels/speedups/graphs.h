/* The kernels that work on a finished walk. */
#ifndef MEMDIG_GRAPHS_H
#define MEMDIG_GRAPHS_H

#include "speedups.h"

#define SMALLEST_FOLD 5

/* For a kernel that takes only arrays. Zeroed `views` can be released whether or not this fails. */
static inline int
open_buffers(PyObject *args, Py_buffer *views, int count)
{
    if (PyTuple_GET_SIZE(args) != count) {
        PyErr_Format(PyExc_TypeError, "this kernel takes %d arrays", count);
        return -1;
    }
    for (int at = 0; at < count; at++) {
        if (PyObject_GetBuffer(PyTuple_GET_ITEM(args, at), &views[at], PyBUF_SIMPLE) < 0) {
            return -1;
        }
    }
    return 0;
}

static inline void
release_buffers(Py_buffer *views, int count)
{
    for (int at = 0; at < count; at++) {
        PyBuffer_Release(&views[at]);
    }
}

PyObject *memdig_label_edges(PyObject *module, PyObject *args);
PyObject *memdig_shortest_paths(PyObject *module, PyObject *args);
PyObject *memdig_dominators(PyObject *module, PyObject *args);
PyObject *memdig_group_children(PyObject *module, PyObject *args);
PyObject *memdig_match_paths(PyObject *module, PyObject *args);
PyObject *memdig_costs_within(PyObject *module, PyObject *args);
PyObject *memdig_where_in(PyObject *module, PyObject *args);
PyObject *memdig_insert_links(PyObject *module, PyObject *args);
PyObject *memdig_spread(PyObject *module, PyObject *args);
PyObject *memdig_sum_leaves(PyObject *module, PyObject *args);
PyObject *memdig_sum_by_type(PyObject *module, PyObject *args);

#endif
