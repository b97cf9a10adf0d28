#include "graphs.h"

static int
add_walker(PyObject *module)
{
    PyObject *type = PyType_FromSpec(&memdig_walker_spec);
    if (type == NULL) {
        return -1;
    }
    int status = PyModule_AddObjectRef(module, "Walker", type);
    Py_DECREF(type);
    return status;
}

static PyMethodDef functions[] = {
    {"shortest_paths", memdig_shortest_paths, METH_VARARGS, NULL},
    {"dominators", memdig_dominators, METH_VARARGS, NULL},
    {"group_children", memdig_group_children, METH_VARARGS, NULL},
    {"match_paths", memdig_match_paths, METH_VARARGS, NULL},
    {"label_edges", memdig_label_edges, METH_VARARGS, NULL},
    {"costs_within", memdig_costs_within, METH_VARARGS, NULL},
    {"where_in", memdig_where_in, METH_VARARGS, NULL},
    {"insert_links", memdig_insert_links, METH_VARARGS, NULL},
    {"spread", memdig_spread, METH_VARARGS, NULL},
    {"sum_leaves", memdig_sum_leaves, METH_VARARGS, NULL},
    {"sum_by_type", memdig_sum_by_type, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_walker},
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "memdig._live.kernels._speedups",
    .m_doc = "The C twin of memdig._live.kernels.reference.",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC
PyInit__speedups(void)
{
    return PyModuleDef_Init(&definition);
}
