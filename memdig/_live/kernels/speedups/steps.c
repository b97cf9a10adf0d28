/* Labels the edges that are named by their position alone, which most are. */
#include "graphs.h"

enum { UNKNOWN = -1, BY_TABLE = -2, AS_DICT = -3 };
enum { KEY = 3, OTHER_ITEM = 11, NO_POSITION = -1 };
enum { EDGES, SOURCES, OFFSETS, TARGETS, COSTS, TYPES, LINKED, LINK_LABELS, LINK_POSITIONS, STYLES, TABLE,
       IS_KNOWN_KEY, INPUTS };
enum { LABELS, POSITIONS, IS_MANY, NEW_KEYS, OUTPUTS };

typedef struct {
    int32_t style, length, start, as_key;
} Style;

/* Its links come after its `degree` edges from the walker, and begin at `first_link` in LINKED. */
typedef struct {
    int32_t node, first_edge, degree, first_link, link_count, label, table_start;
} Source;

#define IN(type, which) ((const type *)in[which].buf)
#define LENGTH(which) ((int32_t)(in[which].len / (Py_ssize_t)sizeof(int32_t)))

/* How many links come before an edge. Sources mostly come in order, so the answer is near `hint`. */
static inline int32_t
links_before(const Py_buffer *in, int32_t edge, int32_t hint)
{
    const int32_t *linked = IN(int32_t, LINKED);
    int32_t low = 0, high = LENGTH(LINKED);
    if (hint == 0 || linked[hint - 1] < edge) {
        for (low = hint; low < high && low - hint < 4 && linked[low] < edge;) {
            low++;
        }
        if (low == high || linked[low] >= edge) {
            return low;
        }
    }
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (linked[middle] < edge) {
            low = middle + 1;
        }
        else {
            high = middle;
        }
    }
    return low;
}

static inline void
move_to(const Py_buffer *in, Source *source, int32_t node)
{
    int32_t start = IN(int32_t, OFFSETS)[node], stop = IN(int32_t, OFFSETS)[node + 1];
    int32_t first_link = links_before(in, start, source->first_link);
    int32_t link_count = links_before(in, stop, first_link) - first_link;
    const Style *style = &IN(Style, STYLES)[IN(int32_t, TYPES)[node]];
    *source = (Source){node, start, stop - start - link_count, first_link, link_count, style->style, style->start};
    if (style->style == BY_TABLE) {
        int is_regular = source->degree == style->length;
        for (int32_t edge = start; is_regular && edge < stop; edge++) {
            is_regular = IN(uint8_t, COSTS)[edge] != FREE;
        }
        source->label = is_regular ? BY_TABLE : UNKNOWN;
    }
}

static int
label_all(const Py_buffer *in, Column *out)
{
    int32_t *labels = INT32S(out[LABELS].bytes), *positions = INT32S(out[POSITIONS].bytes);
    char *is_many = PyByteArray_AS_STRING(out[IS_MANY].bytes);
    Source source = {.node = -1};
    for (int32_t at = 0; at < LENGTH(EDGES); at++) {
        if (INTERRUPTED(at)) {
            return -1;
        }
        if (IN(int32_t, SOURCES)[at] != source.node) {
            move_to(in, &source, IN(int32_t, SOURCES)[at]);
        }
        int32_t edge = IN(int32_t, EDGES)[at], position = edge - source.first_edge, label = source.label;
        int is_link = position >= source.degree;
        is_many[at] = is_link ? source.degree + source.link_count >= SMALLEST_FOLD
                              : source.degree >= SMALLEST_FOLD * (1 + (label == AS_DICT));
        if (IN(uint8_t, COSTS)[edge] == FREE) {
            label = EMPTY;
            position = NO_POSITION;
        }
        else if (is_link) {
            int32_t link = source.first_link + position - source.degree;
            label = IN(int32_t, LINK_LABELS)[link];
            position = IN(int32_t, LINK_POSITIONS)[link];
        }
        else if (label == BY_TABLE) {
            label = IN(int32_t, TABLE)[source.table_start + position];
            position = NO_POSITION;
        }
        else if (label == AS_DICT && ((position & 1) || position + 1 >= source.degree)) {
            label = KEY;
            position >>= 1;
        }
        else if (label == AS_DICT) {
            int32_t key = IN(int32_t, TARGETS)[edge + 1];
            label = IN(Style, STYLES)[IN(int32_t, TYPES)[key]].as_key;
            position = label == OTHER_ITEM ? edge : key;
            if (label != OTHER_ITEM && source.degree <= RECORD_EDGES && !IN(uint8_t, IS_KNOWN_KEY)[key]
                && append(&out[NEW_KEYS], &at, sizeof at) < 0) {
                return -1;
            }
        }
        labels[at] = label;
        positions[at] = position;
    }
    return 0;
}

PyObject *
memdig_label_edges(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const Py_ssize_t item_sizes[OUTPUTS] = {sizeof(int32_t), sizeof(int32_t), 1, 0};
    Py_buffer in[INPUTS] = {0};
    Column out[OUTPUTS] = {0};
    PyObject *result = NULL;
    int status = open_buffers(args, in, INPUTS);
    for (int at = 0; status == 0 && at < OUTPUTS; at++) {
        out[at].used = LENGTH(EDGES) * item_sizes[at];
        status = (out[at].bytes = new_column(out[at].used, 1)) == NULL;
    }
    if (status == 0 && label_all(in, out) == 0) {
        result = hand_over(out, OUTPUTS);
    }
    release_buffers(in, INPUTS);
    for (int at = 0; at < OUTPUTS; at++) {
        Py_XDECREF(out[at].bytes);
    }
    return result;
}
