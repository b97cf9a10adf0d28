/* The hot loops in C. ../reference documents each one, and must give the same answers. */
#ifndef MEMDIG_SPEEDUPS_H
#define MEMDIG_SPEEDUPS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../../../_runtime/cpython/versions.h"

#define GOLDEN 0x9E3779B97F4A7C15ULL

/* A dict with no more edges than this may be a record, whose keys are the names of fields. */
#define RECORD_EDGES 256

/* These mirror codes.py and labels.py. */
enum { SEQUENCE = 1, DICT = 2, TRAVERSE = 4, ARRAY = 8, DESCRIBED = 16, VALUES = 32, READ_ONCE = 64,
       FIELDS = 128, ABSORBS = 256 };
enum { OUTSIDE = 0, EMPTY = 0 };
enum { FREE = 0, STEP = 1, LATE = 2, BACKING = 3, CUT = 4, LEAF = 5 };

/* Lets Ctrl-C in every so many turns of a loop. True if a handler raised. */
#define INTERRUPTED(turn) (((turn) & 0xFFFF) == 0xFFFF && PyErr_CheckSignals() < 0)

/* Touching fresh small pages can take longer than the work done in them. numpy asks the same. */
static inline void
prefer_huge_pages(void *start, size_t size)
{
#ifdef MADV_HUGEPAGE
    if (size >= (size_t)2 << 20) {
        uintptr_t page = (uintptr_t)start & ~(uintptr_t)4095;
        (void)madvise((void *)page, size + ((uintptr_t)start - page), MADV_HUGEPAGE);
    }
#else
    (void)start, (void)size;
#endif
}

/* Zeroed memory, or NULL with an error set. */
static inline void *
new_zeros(size_t count, size_t item_size)
{
    void *memory = PyMem_Calloc(count, item_size);
    if (memory == NULL) {
        return PyErr_NoMemory();
    }
    prefer_huge_pages(memory, count * item_size);
    return memory;
}

static inline int
resize_column(PyObject *column, Py_ssize_t size)
{
    if (PyByteArray_Resize(column, size) < 0) {
        return -1;
    }
    prefer_huge_pages(PyByteArray_AS_STRING(column), (size_t)size);
    return 0;
}

/* A new bytearray with room for `count` items, which are not initialised. */
static inline PyObject *
new_column(Py_ssize_t count, size_t item_size)
{
    /* Made empty first: some versions mishandle running out of memory while making one. */
    PyObject *column = PyByteArray_FromStringAndSize(NULL, 0);
    if (column != NULL && resize_column(column, count * (Py_ssize_t)item_size) < 0) {
        Py_CLEAR(column);
    }
    return column;
}

#define INT32S(column) ((int32_t *)PyByteArray_AS_STRING(column))
#define INT64S(column) ((int64_t *)PyByteArray_AS_STRING(column))

/* A bytearray that grows, so that Python takes it over without a copy. */
typedef struct {
    PyObject *bytes;
    Py_ssize_t used;
} Column;

static inline int
append(Column *column, const void *value, Py_ssize_t size)
{
    Py_ssize_t room = PyByteArray_GET_SIZE(column->bytes);
    if (column->used + size > room && resize_column(column->bytes, room + room / 4 + 256) < 0) {
        return -1;
    }
    memcpy(PyByteArray_AS_STRING(column->bytes) + column->used, value, size);
    column->used += size;
    return 0;
}

/* A tuple of the columns' bytearrays. Each column is left empty, so Python alone holds its data. */
static inline PyObject *
hand_over(Column *columns, int count)
{
    PyObject *results = PyTuple_New(count);
    for (int at = 0; results != NULL && at < count; at++) {
        PyObject *empty = new_column(0, 1);
        if (empty == NULL || PyByteArray_Resize(columns[at].bytes, columns[at].used) < 0) {
            Py_XDECREF(empty);
            Py_CLEAR(results);
        }
        else {
            PyTuple_SET_ITEM(results, at, columns[at].bytes);
            columns[at] = (Column){empty, 0};
        }
    }
    return results;
}

extern PyType_Spec memdig_walker_spec;

#endif
