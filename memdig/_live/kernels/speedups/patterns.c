/* Follows every path that a pattern could still match. */
#include "graphs.h"

#define READINGS 256

#if defined(__GNUC__)
#define FETCH(address) __builtin_prefetch(address)
#else
#define FETCH(address) ((void)0)
#endif

enum { DEAD = 0, UNSPELLED = -1, NO_MIDDLE = -1, UNKNOWN = -1 };
enum { OFFSETS, TARGETS, COSTS, FORMS, MIDDLES, INPUTS };
enum { TRAIL, DEPTHS, OUTPUTS };

typedef struct {
    int32_t node, state, next_edge, stop;
} Visit;

typedef struct {
    int32_t *moves; /* the state after each letter, or UNKNOWN */
    uint8_t *seen;  /* a bit for each node; NULL until one is entered in this state */
} State;

/* A step that was read lately. Most graphs have the same few again and again. */
typedef struct {
    int32_t state, form, middle, after;
    Py_ssize_t length;
} Reading;

typedef struct {
    Py_buffer in[INPUTS];
    PyObject *texts, *spell, *alphabet, *move;
    int32_t ascii_letters[128];
    Py_ssize_t node_count, state_count;
    State *states;
    Reading readings[READINGS];
    uint8_t *on_path;
    Column stack, out[OUTPUTS];
} Search;

#define IN(type, which) ((const type *)search->in[which].buf)
#define HAS_BIT(bits, at) ((bits)[(at) >> 3] & 1 << ((at) & 7))
#define FLIP_BIT(bits, at) ((bits)[(at) >> 3] ^= 1 << ((at) & 7))

static int
make_room_for(Search *search, int32_t state)
{
    size_t letters = (size_t)PyUnicode_GET_LENGTH(search->alphabet) + 1;
    while (search->state_count <= state) {
        State *states = PyMem_Realloc(search->states, (search->state_count + 1) * sizeof(State));
        int32_t *moves = states == NULL ? NULL : PyMem_Malloc(letters * sizeof(int32_t));
        search->states = states == NULL ? search->states : states;
        if (moves == NULL) {
            PyErr_NoMemory();
            return -1;
        }
        memset(moves, 0xFF, letters * sizeof(int32_t));
        states[search->state_count++] = (State){moves, NULL};
    }
    return 0;
}

static int32_t
learn_move(Search *search, int32_t state, int32_t letter)
{
    PyObject *answer = PyObject_CallFunction(search->move, "ii", state, letter);
    if (answer == NULL) {
        return -1;
    }
    int32_t after = (int32_t)PyLong_AsLong(answer);
    Py_DECREF(answer);
    if (after < 0 || make_room_for(search, after) < 0) {
        return -1;
    }
    return search->states[state].moves[letter + 1] = after;
}

static int32_t
letter_of(const Search *search, Py_UCS4 character)
{
    PyObject *alphabet = search->alphabet;
    return (int32_t)PyUnicode_FindChar(alphabet, character, 0, PyUnicode_GET_LENGTH(alphabet), 1);
}

/* Each of these returns the state after its text. A state of -1 is an error, and stays so. */
static inline int32_t
read_character(Search *search, int32_t state, Py_UCS4 character)
{
    int32_t letter = character < 128 ? search->ascii_letters[character] : letter_of(search, character);
    int32_t after = search->states[state].moves[letter + 1];
    return after == UNKNOWN ? learn_move(search, state, letter) : after;
}

static inline int32_t
read_text(Search *search, int32_t state, int32_t place, Py_ssize_t *length)
{
    if (state < 0) {
        return state;
    }
    PyObject *text = PyList_GetItem(search->texts, place);
    if (text == NULL) {
        return -1;
    }
    const void *data = PyUnicode_DATA(text);
    int kind = PyUnicode_KIND(text);
    *length += PyUnicode_GET_LENGTH(text);
    for (Py_ssize_t at = 0; state > DEAD && at < PyUnicode_GET_LENGTH(text); at++) {
        state = read_character(search, state, PyUnicode_READ(kind, data, at));
    }
    return state;
}

static inline int32_t
read_number(Search *search, int32_t state, int32_t number, Py_ssize_t *length)
{
    char digits[10];
    int count = 0;
    do {
        digits[count++] = (char)('0' + number % 10);
    } while (number /= 10);
    *length += count;
    while (state > DEAD && count > 0) {
        state = read_character(search, state, (Py_UCS4)digits[--count]);
    }
    return state;
}

static inline int32_t
read_step(Search *search, int32_t state, int32_t edge, Py_ssize_t *length)
{
    if (IN(int32_t, FORMS)[edge] == UNSPELLED) {
        PyObject *answer = PyObject_CallFunction(search->spell, "i", edge);
        if (answer == NULL) {
            return -1;
        }
        Py_DECREF(answer);
    }
    int32_t form = IN(int32_t, FORMS)[edge], middle = IN(int32_t, MIDDLES)[edge];
    Reading *known = &search->readings[((uint32_t)form * 31 + (uint32_t)middle * 7 + (uint32_t)state) % READINGS];
    if (known->state == state && known->form == form && known->middle == middle) {
        *length = known->length;
        return known->after;
    }
    *known = (Reading){state, form, middle, 0, 0};
    state = read_text(search, state, form, length);
    if (middle >= 0) {
        state = read_number(search, state, middle, length);
    }
    else if (middle != NO_MIDDLE) {
        state = read_text(search, state, ~middle, length);
    }
    known->after = read_text(search, state, form + 1, length);
    known->length = *length;
    return known->after;
}

/* Puts a node on the path, unless it has been there in this state or leads nowhere. */
static inline int
enter(Search *search, int32_t node, int32_t state)
{
    uint8_t **seen = &search->states[state].seen;
    if (*seen == NULL && !(*seen = new_zeros(search->node_count / 8 + 1, 1))) {
        return -1;
    }
    const int32_t *offsets = IN(int32_t, OFFSETS);
    if (HAS_BIT(*seen, node) || offsets[node] == offsets[node + 1]) {
        return 0;
    }
    FLIP_BIT(*seen, node);
    FLIP_BIT(search->on_path, node);
    /* In a densely linked graph each of these is a wait for memory, so they are asked for together. */
    FETCH(IN(int32_t, FORMS) + offsets[node]);
    FETCH(IN(int32_t, MIDDLES) + offsets[node]);
    FETCH(IN(uint8_t, COSTS) + offsets[node]);
    for (int32_t edge = offsets[node]; edge < offsets[node + 1] && edge - offsets[node] < 4; edge++) {
        FETCH(offsets + IN(int32_t, TARGETS)[edge]);
    }
    Visit visit = {node, state, offsets[node], offsets[node + 1]};
    return append(&search->stack, &visit, sizeof visit);
}

/* The visits from `first` on, whose edges have been taken already, and then the match. */
static int
record_match(Search *search, const Visit *stack, int32_t first, int32_t depth)
{
    for (int32_t at = first; at <= depth; at++) {
        int32_t edge = stack[at - 1].next_edge - 1, entry = at < depth ? edge : ~edge;
        if (append(&search->out[TRAIL], &entry, sizeof entry) < 0
            || append(&search->out[DEPTHS], &at, sizeof at) < 0) {
            return -1;
        }
    }
    return 0;
}

static int
run(Search *search, int32_t start)
{
    if (make_room_for(search, start) < 0 || enter(search, 0, start) < 0) {
        return -1;
    }
    int32_t recorded = 1;
    for (size_t turn = 0; search->stack.used > 0; turn++) {
        if (INTERRUPTED(turn)) {
            return -1;
        }
        int32_t depth = (int32_t)(search->stack.used / (Py_ssize_t)sizeof(Visit));
        Visit *stack = (Visit *)PyByteArray_AS_STRING(search->stack.bytes), *visit = &stack[depth - 1];
        if (visit->next_edge == visit->stop) {
            FLIP_BIT(search->on_path, visit->node);
            search->stack.used -= sizeof(Visit);
            recorded = Py_MIN(recorded, depth - 1);
            continue;
        }
        int32_t edge = visit->next_edge++, target = IN(int32_t, TARGETS)[edge];
        if (IN(uint8_t, COSTS)[edge] == CUT || HAS_BIT(search->on_path, target)) {
            continue;
        }
        Py_ssize_t length = 0;
        int32_t after = read_step(search, visit->state, edge, &length);
        if (after < 0) {
            return -1;
        }
        if (length && (after & 1)) {
            if (record_match(search, stack, recorded, depth) < 0) {
                return -1;
            }
            recorded = depth;
        }
        else if (after != DEAD && enter(search, target, after) < 0) {
            return -1;
        }
    }
    return 0;
}

PyObject *
memdig_match_paths(PyObject *Py_UNUSED(module), PyObject *args)
{
    Search search = {0};
    Py_buffer *in = search.in;
    int start;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*O!OUiO", &in[OFFSETS], &in[TARGETS], &in[COSTS], &in[FORMS],
                          &in[MIDDLES], &PyList_Type, &search.texts, &search.spell, &search.alphabet,
                          &start, &search.move)) {
        return NULL;
    }
    search.node_count = in[OFFSETS].len / (Py_ssize_t)sizeof(int32_t) - 1;
    for (Py_UCS4 character = 0; character < 128; character++) {
        search.ascii_letters[character] = letter_of(&search, character);
    }
    PyObject *result = NULL;
    if ((search.on_path = new_zeros(search.node_count / 8 + 1, 1)) && (search.stack.bytes = new_column(0, 1))
        && (search.out[TRAIL].bytes = new_column(0, 1)) && (search.out[DEPTHS].bytes = new_column(0, 1))
        && run(&search, start) == 0) {
        result = hand_over(search.out, OUTPUTS);
    }
    for (Py_ssize_t state = 0; state < search.state_count; state++) {
        PyMem_Free(search.states[state].moves);
        PyMem_Free(search.states[state].seen);
    }
    PyMem_Free(search.states);
    PyMem_Free(search.on_path);
    Py_XDECREF(search.stack.bytes);
    Py_XDECREF(search.out[TRAIL].bytes);
    Py_XDECREF(search.out[DEPTHS].bytes);
    for (int at = 0; at < INPUTS; at++) {
        PyBuffer_Release(&in[at]);
    }
    return result;
}
