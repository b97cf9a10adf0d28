/* The kernels that work on a finished walk. */
#ifndef MEMDIG_GRAPHS_H
#define MEMDIG_GRAPHS_H

#include "speedups.h"

PyObject *memdig_shortest_paths(PyObject *module, PyObject *args);
PyObject *memdig_dominators(PyObject *module, PyObject *args);
PyObject *memdig_group_children(PyObject *module, PyObject *args);
PyObject *memdig_match_paths(PyObject *module, PyObject *args);

#endif
