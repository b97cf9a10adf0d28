/* The hot loops in C. reference.py documents each one, and must give the same answers. */
#ifndef MEMDIG_SPEEDUPS_H
#define MEMDIG_SPEEDUPS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

#ifdef Py_GIL_DISABLED
#error "The walker relies on the GIL to read containers. Free-threaded builds use reference.py."
#endif

/* These mirror codes.py. */
enum { SEQUENCE = 1, DICT = 2, TRAVERSE = 4, ARRAY = 8, DESCRIBED = 16, VALUES = 32 };
enum { OUTSIDE = 0 };
enum { FREE = 0, STEP = 1, LATE = 2, BACKING = 3, CUT = 4 };

/* Lets Ctrl-C in every so many turns of a loop. True if a handler raised. */
#define INTERRUPTED(turn) (((turn) & 0xFFFF) == 0xFFFF && PyErr_CheckSignals() < 0)

/* A new bytearray with room for `count` items, which are not initialised. */
static inline PyObject *
new_column(Py_ssize_t count, size_t item_size)
{
    /* Made empty first: some versions mishandle running out of memory while making one. */
    PyObject *column = PyByteArray_FromStringAndSize(NULL, 0);
    if (column != NULL && PyByteArray_Resize(column, count * (Py_ssize_t)item_size) < 0) {
        Py_CLEAR(column);
    }
    return column;
}

#define INT32S(column) ((int32_t *)PyByteArray_AS_STRING(column))
#define INT64S(column) ((int64_t *)PyByteArray_AS_STRING(column))

extern PyType_Spec memdig_walker_spec;
PyObject *memdig_shortest_paths(PyObject *module, PyObject *args);
PyObject *memdig_dominators(PyObject *module, PyObject *args);

#endif
