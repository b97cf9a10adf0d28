/* What differs between CPython's versions and builds, for the C code. Include it after Python.h. */
#ifndef MEMDIG_VERSIONS_H
#define MEMDIG_VERSIONS_H

#ifdef Py_GIL_DISABLED
#error "The walker relies on the GIL to read containers. Free-threaded builds use the Python one."
#endif

/* Before 3.12, a string can also keep its text as wchar_t. */
static inline int64_t
wide_copy_bytes(PyObject *ascii)
{
#if PY_VERSION_HEX < 0x030C0000
    if (((PyASCIIObject *)ascii)->wstr != NULL) {
        return (PyUnicode_GET_LENGTH(ascii) + 1) * (int64_t)sizeof(wchar_t);
    }
#endif
    (void)ascii;
    return 0;
}

#endif
