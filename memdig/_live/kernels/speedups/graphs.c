/* Shortest paths, dominators, and passes over all the edges. */
#include "graphs.h"

typedef struct {
    Py_buffer views[3];
    const int32_t *offsets, *targets;
    const uint8_t *costs;
    int32_t count;
} Graph;

static void
release_graph(Graph *graph)
{
    release_buffers(graph->views, 3);
}

/* Takes over the views. Returns -1, with an error set, if they do not fit together. */
static int
open_graph(Graph *graph)
{
    graph->offsets = graph->views[0].buf;
    graph->targets = graph->views[1].buf;
    graph->costs = graph->views[2].buf;
    graph->count = (int32_t)(graph->views[0].len / (Py_ssize_t)sizeof(int32_t)) - 1;
    Py_ssize_t edges = graph->views[2].len;
    if (graph->count < 1 || graph->offsets[graph->count] != edges
        || graph->views[1].len != edges * (Py_ssize_t)sizeof(int32_t)) {
        PyErr_SetString(PyExc_ValueError, "offsets, targets and costs do not match");
        return -1;
    }
    return 0;
}

#define UNSET 0xFF /* every int32 becomes -1 */

static PyObject *
unset_column(Py_ssize_t count)
{
    PyObject *column = new_column(count, sizeof(int32_t));
    if (column != NULL) {
        memset(INT32S(column), UNSET, count * sizeof(int32_t));
    }
    return column;
}

static int32_t *
scratch(size_t count)
{
    return new_zeros(count + 1, sizeof(int32_t));
}

/* ---- shortest paths ---- */

typedef struct {
    const Graph *graph;
    int32_t *order, *ranks, *parents, *edges;
    int32_t found;
    /* The nodes that have late edges, in the order they were expanded. */
    int32_t *waiting, waiting_count;
    int32_t *expanding;
} Search;

static inline int
reach(Search *search, int32_t node, int32_t edge)
{
    int32_t target = search->graph->targets[edge];
    if (target == 0 || search->parents[target] >= 0) {
        return 0;
    }
    search->parents[target] = node;
    search->edges[target] = edge;
    search->ranks[target] = search->found;
    search->order[search->found++] = target;
    return 1;
}

/* Expands a node, and at once whatever its free edges reach. */
static inline void
expand(Search *search, int32_t first)
{
    const Graph *graph = search->graph;
    int32_t count = 0;
    search->expanding[count++] = first;
    for (int32_t at = 0; at < count; at++) {
        int32_t node = search->expanding[at];
        int has_late = 0;
        for (int32_t edge = graph->offsets[node]; edge < graph->offsets[node + 1]; edge++) {
            uint8_t cost = graph->costs[edge];
            if (cost > STEP) {
                has_late |= cost < CUT;
            }
            else if (reach(search, node, edge) && cost == FREE) {
                search->expanding[count++] = graph->targets[edge];
            }
        }
        if (has_late) {
            search->waiting[search->waiting_count++] = node;
        }
    }
}

static void
take_late_edges(Search *search)
{
    const Graph *graph = search->graph;
    for (int32_t at = 0; at < search->waiting_count; at++) {
        int32_t node = search->waiting[at];
        for (int32_t edge = graph->offsets[node]; edge < graph->offsets[node + 1]; edge++) {
            if (graph->costs[edge] == LATE || graph->costs[edge] == BACKING) {
                reach(search, node, edge);
            }
        }
    }
    search->waiting_count = 0;
}

PyObject *
memdig_shortest_paths(PyObject *Py_UNUSED(module), PyObject *args)
{
    Graph graph;
    if (!PyArg_ParseTuple(args, "y*y*y*", &graph.views[0], &graph.views[1], &graph.views[2])) {
        return NULL;
    }
    PyObject *order = NULL, *ranks = NULL, *parents = NULL, *edges = NULL, *result = NULL;
    Search search = {.graph = &graph, .found = 1};
    Column rounds = {0};
    if (open_graph(&graph) < 0 || !(rounds.bytes = new_column(0, 1)) || !(order = new_column(graph.count, sizeof(int32_t)))
        || !(ranks = unset_column(graph.count))
        || !(parents = unset_column(graph.count))
        || !(edges = unset_column(graph.count))
        || !(search.waiting = scratch(graph.count)) || !(search.expanding = scratch(graph.count))) {
        goto done;
    }
    search.order = INT32S(order);
    search.ranks = INT32S(ranks);
    search.order[0] = search.ranks[0] = 0;
    search.parents = INT32S(parents);
    search.edges = INT32S(edges);

    for (int32_t at = 0; at < search.found; at++) {
        if (INTERRUPTED(at)) {
            goto done;
        }
        int32_t node = search.order[at];
        int leads_on = graph.offsets[node] < graph.offsets[node + 1];
        if (leads_on && (node == 0 || graph.costs[search.edges[node]] != FREE)) {
            expand(&search, node);
        }
        if (at + 1 == search.found) {
            if (append(&rounds, &search.found, sizeof search.found) < 0) {
                goto done;
            }
            take_late_edges(&search);
        }
    }
    if (PyByteArray_Resize(order, search.found * (Py_ssize_t)sizeof(int32_t)) == 0
        && PyByteArray_Resize(rounds.bytes, rounds.used) == 0) {
        result = PyTuple_Pack(5, order, ranks, parents, edges, rounds.bytes);
    }
done:
    PyMem_Free(search.waiting);
    PyMem_Free(search.expanding);
    Py_XDECREF(rounds.bytes);
    Py_XDECREF(order);
    Py_XDECREF(ranks);
    Py_XDECREF(parents);
    Py_XDECREF(edges);
    release_graph(&graph);
    return result;
}

PyObject *
memdig_spread(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer views[4];
    if (!PyArg_ParseTuple(args, "y*y*w*y*", &views[0], &views[1], &views[2], &views[3])) {
        return NULL;
    }
    const int32_t *offsets = views[0].buf, *targets = views[1].buf;
    uint8_t *is_open = views[2].buf;
    Column found = {new_column(views[3].len, 1), views[3].len};
    int status = found.bytes == NULL ? -1 : 0;
    if (status == 0 && found.used > 0) {
        memcpy(INT32S(found.bytes), views[3].buf, found.used);
    }
    for (Py_ssize_t at = 0; status == 0 && at < found.used / (Py_ssize_t)sizeof(int32_t); at++) {
        int32_t node = INT32S(found.bytes)[at];
        status = INTERRUPTED(at) ? -1 : 0;
        for (int32_t edge = offsets[node]; status == 0 && edge < offsets[node + 1]; edge++) {
            if (is_open[targets[edge]]) {
                is_open[targets[edge]] = 0;
                status = append(&found, &targets[edge], sizeof(int32_t));
            }
        }
    }
    if (status < 0 || PyByteArray_Resize(found.bytes, found.used) < 0) {
        Py_CLEAR(found.bytes);
    }
    release_buffers(views, 4);
    return found.bytes;
}

/* ---- dominators: Lengauer and Tarjan's algorithm with path compression ---- */

/* All but `numbers` are indexed by depth-first number. */
typedef struct {
    int32_t count;
    int32_t *numbers, *vertices, *parents, *semis, *labels, *ancestors, *idoms, *buckets;
    int32_t *source_offsets, *sources;
} Forest;

static int
number_depth_first(const Graph *graph, Forest *forest)
{
    int32_t *next_edges = forest->semis; /* not yet in use */
    memset(forest->numbers, UNSET, graph->count * sizeof(int32_t));
    forest->numbers[0] = forest->vertices[0] = 0;
    forest->parents[0] = -1;
    forest->count = 1;
    next_edges[0] = graph->offsets[0];
    size_t turn = 0;
    for (int32_t current = 0; current >= 0; turn++) {
        if (INTERRUPTED(turn)) {
            return -1;
        }
        int32_t edge = next_edges[current], stop = graph->offsets[forest->vertices[current] + 1];
        while (edge < stop && (graph->costs[edge] >= CUT || forest->numbers[graph->targets[edge]] >= 0)) {
            edge++;
        }
        if (edge == stop) {
            current = forest->parents[current];
            continue;
        }
        next_edges[current] = edge + 1;
        int32_t target = graph->targets[edge], number = forest->count++;
        forest->numbers[target] = number;
        forest->vertices[number] = target;
        forest->parents[number] = current;
        next_edges[number] = graph->offsets[target];
        current = number;
    }
    return 0;
}

/* Lists each vertex's predecessors that come after it. An earlier one can only lower its
   semidominator to itself, so that is done here and the edge is not stored. */
static int
list_sources(const Graph *graph, Forest *forest)
{
    int32_t *offsets = forest->source_offsets;
    memcpy(forest->semis, forest->parents, forest->count * sizeof(int32_t));
    for (int filling = 0; filling < 2; filling++) {
        for (int32_t node = 0; node < graph->count; node++) {
            if (INTERRUPTED(node)) {
                return -1;
            }
            int32_t source = forest->numbers[node];
            for (int32_t edge = graph->offsets[node]; source >= 0 && edge < graph->offsets[node + 1]; edge++) {
                if (graph->costs[edge] >= CUT) {
                    continue;
                }
                int32_t target = forest->numbers[graph->targets[edge]];
                if (source <= target) {
                    forest->semis[target] = Py_MIN(forest->semis[target], source);
                }
                else if (filling) {
                    forest->sources[--offsets[target]] = source;
                }
                else {
                    offsets[target]++;
                }
            }
        }
        if (!filling) {
            for (int32_t vertex = 1; vertex <= forest->count; vertex++) {
                offsets[vertex] += offsets[vertex - 1];
            }
            if (!(forest->sources = scratch(offsets[forest->count]))) {
                return -1;
            }
            if (offsets[forest->count] == 0) {
                break;
            }
        }
    }
    return 0;
}

/* The vertex of least semidominator above this one, among those from `linked` on. The way back
   down is kept by reversing the ancestor links, so that a deep chain needs no stack. */
static inline int32_t
least_semi(Forest *forest, int32_t vertex, int32_t linked)
{
    int32_t *ancestors = forest->ancestors, *labels = forest->labels, lower = -1;
    while (ancestors[vertex] >= linked) {
        int32_t above = ancestors[vertex];
        ancestors[vertex] = lower;
        lower = vertex;
        vertex = above;
    }
    while (lower >= 0) {
        int32_t next = ancestors[lower];
        if (forest->semis[labels[vertex]] < forest->semis[labels[lower]]) {
            labels[lower] = labels[vertex];
        }
        ancestors[lower] = ancestors[vertex];
        vertex = lower;
        lower = next;
    }
    return labels[vertex];
}

static int
find_idoms(Forest *forest)
{
    int32_t *semis = forest->semis, *idoms = forest->idoms, *buckets = forest->buckets;
    memcpy(forest->ancestors, forest->parents, forest->count * sizeof(int32_t));
    for (int32_t vertex = 0; vertex < forest->count; vertex++) {
        forest->labels[vertex] = vertex;
        buckets[vertex] = 0;
    }
    for (int32_t vertex = forest->count - 1; vertex > 0; vertex--) {
        if (INTERRUPTED(vertex)) {
            return -1;
        }
        int32_t parent = forest->parents[vertex], semi = semis[vertex];
        for (int32_t at = forest->source_offsets[vertex]; at < forest->source_offsets[vertex + 1]; at++) {
            int32_t candidate = semis[least_semi(forest, forest->sources[at], vertex + 1)];
            semi = Py_MIN(semi, candidate);
        }
        semis[vertex] = semi;
        if (semi == parent) {
            idoms[vertex] = parent;
        }
        else { /* while a vertex waits in a bucket, its idom is the link to the next */
            idoms[vertex] = buckets[semi];
            buckets[semi] = vertex;
        }
        for (int32_t waiting = buckets[parent], next; waiting != 0; waiting = next) {
            next = idoms[waiting];
            int32_t best = least_semi(forest, waiting, vertex);
            idoms[waiting] = semis[best] < parent ? best : parent;
        }
        buckets[parent] = 0;
    }
    for (int32_t vertex = 1; vertex < forest->count; vertex++) {
        if (idoms[vertex] != semis[vertex]) {
            idoms[vertex] = idoms[idoms[vertex]];
        }
    }
    return 0;
}

enum { OWNERS, STARTS, STOPS, PREORDER, COLUMNS };

/* Fills `owners`. The other result columns serve as scratch space until their turn. */
static int
find_owners(const Graph *graph, PyObject *const columns[COLUMNS])
{
    int32_t count = graph->count, *owners = INT32S(columns[OWNERS]);
    Forest forest = {
        .numbers = owners,
        .buckets = owners,
        .vertices = INT32S(columns[STARTS]),
        .parents = INT32S(columns[STOPS]),
        .semis = INT32S(columns[PREORDER]),
    };
    int status = -1;
    if ((forest.source_offsets = scratch(count)) && number_depth_first(graph, &forest) == 0 && list_sources(graph, &forest) == 0
        && (forest.labels = scratch(count)) && (forest.ancestors = scratch(count))
        && (forest.idoms = scratch(count)) && find_idoms(&forest) == 0) {
        memset(owners, UNSET, count * sizeof(int32_t));
        for (int32_t vertex = 1; vertex < forest.count; vertex++) {
            owners[forest.vertices[vertex]] = forest.vertices[forest.idoms[vertex]];
        }
        status = 0;
    }
    PyMem_Free(forest.source_offsets);
    PyMem_Free(forest.sources);
    PyMem_Free(forest.labels);
    PyMem_Free(forest.ancestors);
    PyMem_Free(forest.idoms);
    return status;
}

/* Most object graphs are shallow. There it is quickest to start from the shortest-path tree, and
   move each node up to its common ancestor with each node that refers to it, until none moves.
   Returns 1 if that settles within a budget of steps, 0 if not, and -1 if interrupted. */
static int
settle_owners(const Graph *graph, const int32_t *ranks, int32_t *owners)
{
    int64_t budget = 16 * ((int64_t)graph->offsets[graph->count] + graph->count);
    for (int moved = 1; moved;) {
        moved = 0;
        for (int32_t node = 0; node < graph->count; node++) {
            if (INTERRUPTED(node)) {
                return -1;
            }
            for (int32_t edge = graph->offsets[node]; ranks[node] >= 0 && edge < graph->offsets[node + 1]; edge++) {
                int32_t target = graph->targets[edge], owner = owners[target], other = node;
                budget--;
                if (owner <= 0 || owner == node || graph->costs[edge] >= CUT) {
                    continue;
                }
                for (; owner != other && owner != 0; budget--) {
                    if (ranks[owner] > ranks[other]) {
                        owner = owners[owner];
                    }
                    else {
                        other = owners[other];
                    }
                }
                if (owner != owners[target]) {
                    owners[target] = owner;
                    /* Only what a node leads to can be affected by where it is. */
                    moved |= graph->offsets[target] < graph->offsets[target + 1];
                }
                if (budget < 0) {
                    return 0;
                }
            }
        }
    }
    return 1;
}

static int
lay_out_tree(int32_t count, const int32_t *order, int32_t reached, int64_t *sizes,
             PyObject *const columns[COLUMNS])
{
    const int32_t *owners = INT32S(columns[OWNERS]);
    int32_t *starts = INT32S(columns[STARTS]), *stops = INT32S(columns[STOPS]);
    int32_t *preorder = INT32S(columns[PREORDER]);
    memset(starts, 0, count * sizeof(int32_t));
    if (reached < count) {
        memset(stops, 0, count * sizeof(int32_t));
    }

    int32_t *descendants = starts; /* each is read just before its start replaces it */
    for (int32_t at = reached - 1; at > 0; at--) {
        if (INTERRUPTED(at)) {
            return -1;
        }
        descendants[owners[order[at]]] += descendants[order[at]] + 1;
        sizes[owners[order[at]]] += sizes[order[at]];
    }
    starts[0] = preorder[0] = 0;
    stops[0] = 1;
    for (int32_t at = 1; at < reached; at++) {
        if (INTERRUPTED(at)) {
            return -1;
        }
        int32_t node = order[at], size = descendants[node] + 1, start = stops[owners[node]];
        preorder[start] = node;
        starts[node] = start;
        stops[node] = start + 1;
        stops[owners[node]] = start + size;
    }
    return 0;
}

PyObject *
memdig_dominators(PyObject *Py_UNUSED(module), PyObject *args)
{
    Graph graph;
    Py_buffer order, ranks, parents, sizes;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*y*w*", &graph.views[0], &graph.views[1], &graph.views[2],
                          &order, &ranks, &parents, &sizes)) {
        return NULL;
    }
    PyObject *columns[COLUMNS] = {NULL}, *result = NULL;
    if (open_graph(&graph) < 0) {
        goto done;
    }
    for (int at = 0; at < COLUMNS; at++) {
        if (!(columns[at] = new_column(graph.count, sizeof(int32_t)))) {
            goto done;
        }
    }
    memcpy(INT32S(columns[OWNERS]), parents.buf, graph.count * sizeof(int32_t));
    int32_t reached = (int32_t)(order.len / (Py_ssize_t)sizeof(int32_t));
    Py_ssize_t followed = 0;
    for (Py_ssize_t edge = 0; edge < graph.views[2].len; edge++) {
        followed += graph.costs[edge] < CUT;
    }
    int is_tree = followed < reached;
    int settled = is_tree ? 1 : settle_owners(&graph, ranks.buf, INT32S(columns[OWNERS]));
    if (settled < 0 || (!settled && find_owners(&graph, columns) < 0)
        || lay_out_tree(graph.count, order.buf, reached, sizes.buf, columns) < 0) {
        goto done;
    }
    if (PyByteArray_Resize(columns[PREORDER], reached * (Py_ssize_t)sizeof(int32_t)) == 0) {
        result = PyTuple_Pack(COLUMNS, columns[OWNERS], columns[STARTS], columns[STOPS], columns[PREORDER]);
    }
done:
    for (int at = 0; at < COLUMNS; at++) {
        Py_XDECREF(columns[at]);
    }
    PyBuffer_Release(&order);
    PyBuffer_Release(&ranks);
    PyBuffer_Release(&parents);
    PyBuffer_Release(&sizes);
    release_graph(&graph);
    return result;
}

/* The first edge from `edge` on that leads to a leaf, or the number of edges. */
static inline int32_t
next_leaf(const Graph *graph, int32_t edge)
{
    int32_t stop = graph->offsets[graph->count];
    const uint8_t *found = edge < stop ? memchr(graph->costs + edge, LEAF, (size_t)(stop - edge)) : NULL;
    return found == NULL ? stop : (int32_t)(found - graph->costs);
}

PyObject *
memdig_sum_leaves(PyObject *Py_UNUSED(module), PyObject *args)
{
    Graph graph;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "y*y*y*y*", &graph.views[0], &graph.views[1], &graph.views[2], &view)) {
        return NULL;
    }
    const int16_t *weights = view.buf;
    PyObject *sums = open_graph(&graph) < 0 ? NULL : new_column(graph.count, sizeof(int64_t));
    for (int32_t node = 0, edge = sums ? next_leaf(&graph, 0) : 0; sums != NULL && node < graph.count; node++) {
        int64_t sum = 0;
        if (edge < graph.offsets[node + 1]) {
            for (; edge < graph.offsets[node + 1]; edge++) {
                sum += graph.costs[edge] == LEAF ? weights[graph.targets[edge]] : 0;
            }
            edge = next_leaf(&graph, edge);
        }
        INT64S(sums)[node] = sum;
    }
    PyBuffer_Release(&view);
    release_graph(&graph);
    return sums;
}

/* ---- choosing and adding edges ---- */

PyObject *
memdig_where_in(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer views[2] = {0};
    Column found = {0};
    int status = open_buffers(args, views, 2) < 0 || !(found.bytes = new_column(0, 1)) ? -1 : 0;
    const int32_t *values = views[0].buf;
    const uint8_t *is_wanted = views[1].buf;
    int32_t count = (int32_t)(views[0].len / (Py_ssize_t)sizeof(int32_t));
    for (int32_t at = 0; status == 0 && at < count; at++) {
        if (is_wanted[values[at]]) {
            status = append(&found, &at, sizeof at);
        }
    }
    if (status < 0 || PyByteArray_Resize(found.bytes, found.used) < 0) {
        Py_CLEAR(found.bytes);
    }
    release_buffers(views, 2);
    return found.bytes;
}

PyObject *
memdig_costs_within(PyObject *Py_UNUSED(module), PyObject *args)
{
    Graph graph;
    Py_buffer views[2];
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*", &graph.views[0], &graph.views[1], &graph.views[2], &views[0],
                          &views[1])) {
        return NULL;
    }
    const uint8_t *is_kept = views[0].buf, *keeps_leaves = views[1].buf;
    PyObject *result = open_graph(&graph) < 0 ? NULL : new_column(graph.views[2].len, 1);
    if (result != NULL) {
        uint8_t *costs = memset(PyByteArray_AS_STRING(result), CUT, graph.views[2].len);
        for (int32_t node = 0; node < graph.count; node++) {
            for (int32_t edge = graph.offsets[node]; is_kept[node] && edge < graph.offsets[node + 1]; edge++) {
                if (graph.costs[edge] == LEAF ? keeps_leaves[node] : is_kept[graph.targets[edge]]) {
                    costs[edge] = graph.costs[edge];
                }
            }
        }
    }
    release_buffers(views, 2);
    release_graph(&graph);
    return result;
}

PyObject *
memdig_insert_links(PyObject *Py_UNUSED(module), PyObject *args)
{
    enum { OLD, PLACES, LINKS, LEAF_SIZES, INPUTS };
    Py_buffer in[INPUTS] = {0};
    PyObject *targets = NULL, *costs = NULL, *result = NULL;
    int status = open_buffers(args, in, INPUTS);
    Py_ssize_t links = in[LINKS].len / (Py_ssize_t)sizeof(int32_t);
    Py_ssize_t count = in[OLD].len / (Py_ssize_t)sizeof(int32_t) + links;
    if (status == 0 && (targets = new_column(count, sizeof(int32_t))) && (costs = new_column(count, 1))) {
        const int32_t *old = in[OLD].buf, *places = in[PLACES].buf;
        int32_t *joined = INT32S(targets);
        for (Py_ssize_t link = 0, edge = 0; link <= links; link++) {
            for (Py_ssize_t stop = link < links ? places[link] : count; edge < stop; edge++) {
                joined[edge] = old[edge - link];
            }
            if (link < links) {
                joined[edge++] = ((const int32_t *)in[LINKS].buf)[link];
            }
        }
        uint8_t *cost_of = memset(PyByteArray_AS_STRING(costs), STEP, count);
        const int16_t *leaf_sizes = in[LEAF_SIZES].buf;
        for (Py_ssize_t edge = 0; in[LEAF_SIZES].len > 0 && edge < count; edge++) {
            cost_of[edge] = leaf_sizes[joined[edge]] ? LEAF : STEP;
        }
        result = PyTuple_Pack(2, targets, costs);
    }
    Py_XDECREF(targets);
    Py_XDECREF(costs);
    release_buffers(in, INPUTS);
    return result;
}

PyObject *
memdig_sum_by_type(PyObject *Py_UNUSED(module), PyObject *args)
{
    Graph graph;
    Py_buffer views[4];
    int count;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*y*y*i", &graph.views[0], &graph.views[1], &graph.views[2],
                          &views[0], &views[1], &views[2], &views[3], &count)) {
        return NULL;
    }
    const int32_t *nodes = views[0].buf, *types = views[1].buf;
    const int64_t *sizes = views[2].buf;
    const int16_t *leaf_sizes = views[3].len > 0 ? views[3].buf : NULL;
    PyObject *sums = open_graph(&graph) < 0 ? NULL : new_column(count, sizeof(int64_t));
    if (sums != NULL) {
        int64_t *sum_of = memset(INT64S(sums), 0, count * sizeof(int64_t));
        for (Py_ssize_t at = 0; at < views[0].len / (Py_ssize_t)sizeof(int32_t); at++) {
            int32_t node = nodes[at];
            int64_t own = sizes[node];
            for (int32_t edge = graph.offsets[node]; leaf_sizes && edge < graph.offsets[node + 1]; edge++) {
                if (graph.costs[edge] == LEAF) {
                    sum_of[types[graph.targets[edge]]] += leaf_sizes[graph.targets[edge]];
                    own -= leaf_sizes[graph.targets[edge]];
                }
            }
            sum_of[types[node]] += own;
        }
    }
    release_buffers(views, 4);
    release_graph(&graph);
    return sums;
}
