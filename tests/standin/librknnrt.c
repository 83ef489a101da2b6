/* A stand-in for Rockchip's librknnrt.so, written from its documented interface, and compared with
 * the real library by test_real_library.py.
 *
 * It owns the structs and the NPU's padded layouts, and is strict about their use. The arithmetic
 * is asked of server.py, over a socket in FOLDER. Files in that folder inject faults:
 *
 *   fail      "FUNCTION CODE CALLS": return CODE once CALLS calls of FUNCTION have succeeded
 *   delay     milliseconds that a run takes. Runs on one core wait for each other.
 *   replay    compute each context's first run only, so that the delay is all a run costs
 *   version   what the library says it is
 *   garble    the mask of cores whose output is wrong
 */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { FAIL = -1, PARAM_INVALID = -5, MODEL_INVALID = -6, INPUT_INVALID = -8 };
enum { FLOAT32, FLOAT16, INT8 };
enum { NCHW, NHWC, NC1HWC2 };
enum { MOST_TENSORS = 8, COLLECT_PERF = 0x8 };

typedef struct {
    uint32_t index, n_dims, dims[16];
    char name[256];
    uint32_t n_elems, size;
    int fmt, type, qnt_type;
    int8_t fl;
    int32_t zp;
    float scale;
    uint32_t w_stride, size_with_stride;
    uint8_t pass_through;
    uint32_t h_stride;
} Attr;
typedef struct {
    void *virt_addr;
    uint64_t phys_addr;
    int32_t fd, offset;
    uint32_t size, flags;
    void *priv_data;
} Mem;
typedef struct { uint32_t index; void *buf; uint32_t size; uint8_t pass_through; int type, fmt; } Input;
typedef struct { uint8_t want_float, is_prealloc; uint32_t index; void *buf; uint32_t size; } Output;
typedef struct { uint32_t weights, internal; uint64_t dma; uint32_t sram[2], reserved[10]; } MemSize;
typedef struct { const char *text; uint64_t length; } PerfDetail;

_Static_assert(sizeof(Attr) == 376 && offsetof(Attr, zp) == 352 && offsetof(Attr, pass_through) == 368, "");
_Static_assert(sizeof(Mem) == 40 && sizeof(Input) == 32 && sizeof(Output) == 24, "");
_Static_assert(sizeof(MemSize) == 64 && sizeof(PerfDetail) == 16, "");

typedef struct { int32_t n, c, h, w, type, zp; float scale; } Shape; /* as the server sends it */
typedef struct { Shape shape; int is_input; float *values; Mem *bound; } Tensor;
typedef struct {
    int32_t model, inputs, outputs;
    int socket, mask, runs;
    uint32_t flags;
    Tensor tensors[MOST_TENSORS];
} Context;

const char banner[] = "librknnrt version: " VERSION " (stand-in)";
/* For the tests to read. */
_Atomic int standin_contexts, standin_buffers, standin_allocations, standin_models, standin_renicings;
_Atomic int standin_runs[3], standin_running, standin_most_running;

static pthread_mutex_t cores[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static _Atomic int matching_calls;

static int setting(const char *name, char *text, size_t size) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s", FOLDER, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    text[fread(text, 1, size - 1, file)] = 0;
    fclose(file);
    return 1;
}

static int number(const char *name) {
    char text[32];
    return setting(name, text, sizeof text) ? atoi(text) : 0;
}

static int injected(const char *function) {
    char text[128], wanted[64];
    int code, calls;
    if (!setting("fail", text, sizeof text) || sscanf(text, "%63s %d %d", wanted, &code, &calls) != 3)
        return 0;
    return !strcmp(wanted, function) && matching_calls++ >= calls ? code : 0;
}
#define MAY_FAIL do { int code = injected(__func__); if (code) return code; } while (0)

static int transfer(int socket, void *data, size_t size, int sending) {
    for (char *at = data; size;) {
        ssize_t done = sending ? send(socket, at, size, MSG_NOSIGNAL) : recv(socket, at, size, 0);
        if (done <= 0) return FAIL;
        at += done, size -= done;
    }
    return 0;
}

static size_t count(Shape s) { return (size_t)s.n * s.c * s.h * s.w; }
static int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }
static int width_of(Shape s) { return s.type == INT8 ? 1 : 2; }

/* The native layout: channel c of a pixel is at [c / group][row * pitch + column][c % group]. */
typedef struct { int fmt, group, groups, pitch, plane; } Native;
static Native native(const Tensor *t) {
    Shape s = t->shape;
    int group = 16 / width_of(s);
    if (t->is_input && (s.c == 1 || s.c == 3 || s.c == 4))
        return (Native){NHWC, s.c, 1, round_up(s.w, group), s.h * round_up(s.w, group)};
    if (t->is_input) return (Native){NC1HWC2, group, round_up(s.c, group) / group, s.w, s.h * s.w};
    return (Native){NC1HWC2, group, round_up(s.c, 2 * group) / group, s.w, round_up(s.h * s.w, 4)};
}

static uint32_t native_bytes(const Tensor *t) {
    Native l = native(t);
    return t->shape.n * l.groups * l.plane * l.group * width_of(t->shape);
}

static void exchange_with_buffer(Tensor *t) {
    Shape s = t->shape;
    Native l = native(t);
    float *value = t->values;
    _Float16 *halves = t->bound->virt_addr;
    int8_t *bytes = t->bound->virt_addr;
    if (!t->is_input) memset(bytes, 0x7b, native_bytes(t)); /* padding holds rubbish */
    for (int n = 0; n < s.n; n++) for (int c = 0; c < s.c; c++)
    for (int y = 0; y < s.h; y++) for (int x = 0; x < s.w; x++, value++) {
        size_t at = (((size_t)n * l.groups + c / l.group) * l.plane + y * l.pitch + x) * l.group + c % l.group;
        if (t->is_input) *value = s.type == INT8 ? (bytes[at] - s.zp) * s.scale : (float)halves[at];
        else if (s.type == INT8) bytes[at] = fmaxf(-128, fminf(127, rintf(*value / s.scale) + s.zp));
        else halves[at] = (_Float16)*value;
    }
}

static Attr describe(const Tensor *t, uint32_t index, int as_native) {
    Shape s = t->shape;
    Native l = native(t);
    Attr a = {.index = index, .n_dims = 4, .dims = {s.n, s.c, s.h, s.w}, .n_elems = count(s),
              .size = count(s) * width_of(s), .fmt = NCHW, .type = s.type,
              .qnt_type = s.type == INT8 ? 2 : 0, .zp = s.zp, .scale = s.scale};
    snprintf(a.name, sizeof a.name, "%s%u", t->is_input ? "input" : "output", index);
    a.size_with_stride = as_native || t->is_input ? native_bytes(t) : a.size;
    a.w_stride = t->is_input ? l.pitch : 0;
    if (as_native && l.fmt == NC1HWC2) {
        a.fmt = NC1HWC2, a.n_dims = 5, a.dims[1] = l.groups, a.dims[4] = l.group;
        if (l.plane != s.h * s.w) a.dims[2] = 1, a.dims[3] = l.plane; /* a padded plane is one row */
    } else if (t->is_input) {
        a.fmt = NHWC, a.dims[1] = s.h, a.dims[2] = s.w, a.dims[3] = s.c;
    }
    return a;
}

/* The server is told a model's bytes, or with none the number that it gave that model before. */
static int open_context(uint64_t *handle, int32_t model, void *bytes, uint32_t size, uint32_t flags) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = FOLDER "/socket"};
    int32_t request[2] = {model, size};
    Context *c = calloc(1, sizeof *c);
    c->socket = socket(AF_UNIX, SOCK_STREAM, 0), c->flags = flags;
    if (connect(c->socket, (void *)&address, sizeof address) || transfer(c->socket, request, sizeof request, 1)
        || transfer(c->socket, bytes, size, 1) || transfer(c->socket, c, 3 * sizeof(int32_t), 0)) {
        close(c->socket), free(c);
        return MODEL_INVALID;
    }
    for (int i = 0; i < c->inputs + c->outputs; i++) {
        Tensor *t = &c->tensors[i];
        transfer(c->socket, &t->shape, sizeof t->shape, 0);
        t->is_input = i < c->inputs, t->values = calloc(count(t->shape), sizeof(float));
    }
    standin_contexts++;
    standin_renicings += !setpriority(PRIO_PROCESS, 0, -19); /* the driver needs no privilege */
    *handle = (uint64_t)c;
    return 0;
}

/* The render node is never tried. */
static int device_opens(void) {
    const char *root = getenv("IRSR_SYSROOT"), *nodes[] = {"rknpu", "dri/card1"};
    for (int i = 0; i < 2; i++) {
        char path[512];
        snprintf(path, sizeof path, "%s/dev/%s", root ? root : "", nodes[i]);
        int device = open(path, O_RDWR);
        if (device >= 0) return !close(device);
    }
    return 0;
}

int rknn_init(uint64_t *handle, void *model, uint32_t size, uint32_t flags, void *extend) {
    MAY_FAIL;
    if (!device_opens()) return FAIL;
    if (getenv("RKNN_LOG_LEVEL")) puts("W RKNN: a warning from the stand-in"), fflush(stdout);
    standin_models++;
    return open_context(handle, -1, model, size, flags);
}

int rknn_dup_context(uint64_t *from, uint64_t *handle) {
    MAY_FAIL;
    return open_context(handle, ((Context *)*from)->model, NULL, 0, ((Context *)*from)->flags);
}

int rknn_destroy(Context *c) {
    for (int i = 0; i < c->inputs + c->outputs; i++) free(c->tensors[i].values);
    close(c->socket), free(c), standin_contexts--;
    return 0;
}

int rknn_set_core_mask(Context *c, int mask) {
    MAY_FAIL;
    c->mask = mask;
    return mask == 5 || mask == 6 ? FAIL : 0;
}

int rknn_query(Context *c, int question, void *answer, uint32_t size) {
    MAY_FAIL;
    static const char table[] =
        "ID OpType DataType Target InputShape OutputShape Cycles(DDR/NPU/Total) Time(us) MacUsage(%)\n"
        "Total Operator Elapsed Per Frame Time(us): 0\n";
    int asks_input = question == 1 || question == 8;
    if (question == 0 && size == 8) {
        memcpy(answer, &c->inputs, 8);
    } else if ((asks_input || question == 2 || question == 9) && size == sizeof(Attr)) {
        uint32_t index = ((Attr *)answer)->index;
        if (index >= (uint32_t)(asks_input ? c->inputs : c->outputs)) return PARAM_INVALID;
        *(Attr *)answer = describe(&c->tensors[index + (asks_input ? 0 : c->inputs)], index, question >= 8);
    } else if (question == 3 && size == sizeof(PerfDetail) && c->flags & COLLECT_PERF && c->runs) {
        *(PerfDetail *)answer = (PerfDetail){table, sizeof table - 1};
    } else if (question == 5 && size == 512) {
        if (!setting("version", answer, 256)) strcpy(answer, VERSION " (stand-in)");
        strcpy((char *)answer + 256, "0.9.8");
    } else if (question == 6 && size == sizeof(MemSize)) {
        *(MemSize *)answer = (MemSize){.weights = 1000000, .internal = 20000000};
    } else if (question == 7) {
        memset(answer, 0, size);
    } else {
        return PARAM_INVALID;
    }
    return 0;
}

Mem *rknn_create_mem(Context *c, uint32_t size) {
    if (injected(__func__)) return NULL;
    Mem *mem = calloc(1, sizeof *mem);
    mem->virt_addr = malloc(size), mem->size = size, mem->priv_data = c;
    standin_buffers++;
    standin_allocations++;
    return mem;
}

int rknn_destroy_mem(Context *c, Mem *mem) {
    if (mem->priv_data != c) return PARAM_INVALID;
    free(mem->virt_addr), free(mem), standin_buffers--;
    return 0;
}

int rknn_set_io_mem(Context *c, Mem *mem, Attr *attr) {
    MAY_FAIL;
    int is_input = !strncmp(attr->name, "input", 5);
    Tensor *t = &c->tensors[attr->index + (is_input ? 0 : c->inputs)];
    if (mem->priv_data != c || mem->size < native_bytes(t) || attr->fmt != native(t).fmt
        || attr->type != t->shape.type || (is_input && !attr->pass_through))
        return PARAM_INVALID;
    t->bound = mem;
    return 0;
}

static int compute(Context *c, int core) {
    int garbled = number("garble") >> core & 1;
    for (int i = 0; i < c->inputs + c->outputs; i++) {
        Tensor *t = &c->tensors[i];
        if (t->is_input && t->bound) exchange_with_buffer(t);
        if (transfer(c->socket, t->values, count(t->shape) * sizeof(float), t->is_input)) return FAIL;
        for (size_t k = 0; garbled && !t->is_input && k < count(t->shape); k++) t->values[k] *= 0.5f;
        if (!t->is_input && t->bound) exchange_with_buffer(t);
    }
    return 0;
}

int rknn_run(Context *c, void *extend) {
    MAY_FAIL;
    int core = c->mask == 2 ? 1 : c->mask == 4 ? 2 : 0;
    struct timespec end;
    pthread_mutex_lock(&cores[core]);
    clock_gettime(CLOCK_MONOTONIC, &end);
    int running = ++standin_running;
    if (running > standin_most_running) standin_most_running = running;
    int code = c->runs++ && number("replay") ? 0 : compute(c, core);
    int64_t nanoseconds = end.tv_nsec + number("delay") * 1000000LL;
    end.tv_sec += nanoseconds / 1000000000, end.tv_nsec = nanoseconds % 1000000000;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    standin_runs[core]++;
    standin_running--;
    pthread_mutex_unlock(&cores[core]);
    return code;
}

/* The copying path, which Rockchip's own Python package uses. It takes float32 in NHWC. */
int rknn_inputs_set(Context *c, uint32_t n, Input *inputs) {
    for (Input *in = inputs; in < inputs + n; in++) {
        Tensor *t = &c->tensors[in->index];
        size_t pixels = (size_t)t->shape.h * t->shape.w, channels = t->shape.c;
        if (in->type != FLOAT32 || in->fmt != NHWC || in->size != count(t->shape) * sizeof(float))
            return INPUT_INVALID;
        for (size_t i = 0; i < count(t->shape); i++)
            t->values[(i / (pixels * channels) * channels + i % channels) * pixels + i / channels % pixels] = ((float *)in->buf)[i];
    }
    return 0;
}

int rknn_outputs_get(Context *c, uint32_t n, Output *outputs, void *extend) {
    for (uint32_t i = 0; i < n; i++) {
        Tensor *t = &c->tensors[c->inputs + i];
        if (!outputs[i].want_float || outputs[i].is_prealloc) return PARAM_INVALID;
        outputs[i].index = i, outputs[i].buf = t->values, outputs[i].size = count(t->shape) * sizeof(float);
    }
    return 0;
}

int rknn_outputs_release(Context *c, uint32_t n, Output *outputs) { return 0; }

/* That package looks this up, and calls it only for models with dynamic shapes. */
int rknn_set_input_shapes(Context *c, uint32_t n, Attr *attrs) { return PARAM_INVALID; }
