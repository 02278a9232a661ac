/* CUDA without a GPU: enough of the driver, the runtime and cuDNN for ONNX Runtime's real CUDA
 * provider to load, place and run a graph. Every check that its kernels make on the host is made.
 * Nothing is computed, and every function that is not here succeeds and does nothing.
 *
 * Device memory is address space that cannot be read, so the host crashes if it touches any.
 * FAKE_CUDA_GPUS, _VERSION, _CAPABILITY and _MEGABYTES describe the machine; _CLAIMED_MEGABYTES
 * makes the driver overstate its memory, with _ENDLESS no text ends, and with _TOKENS every index is below that.
 * Counts are written to FAKE_CUDA_REPORT at exit, and a line for each launch, wait and copy to FAKE_CUDA_TRACE.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GPUS = 4, BLOCKS = 1 << 16, OUT_OF_MEMORY = 2, NO_DEVICE = 100, TO_HOST = 2, TO_DEVICE = 1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int current, context;
static struct { char *start; size_t len; int gpu; } blocks[BLOCKS];
static size_t count, used[GPUS], peak[GPUS], launches[GPUS], largest_download;

static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}
static size_t capacity(void) { return setting("FAKE_CUDA_MEGABYTES", 16384) << 20; }
static int capability(void) { return setting("FAKE_CUDA_CAPABILITY", 90); }

__attribute__((destructor)) static void report(void) {
    FILE *file = getenv("FAKE_CUDA_REPORT") ? fopen(getenv("FAKE_CUDA_REPORT"), "w") : NULL;
    if (!file) return;
    fprintf(file, "{\"peak\": [%zu, %zu], \"launches\": [%zu, %zu], \"largest_download\": %zu}",
            peak[0], peak[1], launches[0], launches[1], largest_download);
    fclose(file);
}

static FILE *trace_file;

__attribute__((constructor)) static void open_trace(void) {
    if (getenv("FAKE_CUDA_TRACE")) trace_file = fopen(getenv("FAKE_CUDA_TRACE"), "w");
}
static int trace(const char *event, size_t bytes) {
    if (trace_file) fprintf(trace_file, "%s %zu\n", event, bytes);
    return 0;
}

#define TRACES(name, event) int name(void) { return trace(event, 0); }
TRACES(cudaStreamSynchronize, "wait") TRACES(cudaDeviceSynchronize, "wait") TRACES(cudaEventSynchronize, "wait")
TRACES(cublasGemmEx, "launch") TRACES(cublasGemmStridedBatchedEx, "launch") TRACES(cublasGemmBatchedEx, "launch")
TRACES(cublasHgemm, "launch") TRACES(cublasSgemm_v2, "launch") TRACES(cublasLtMatmul, "launch")
TRACES(cublasHgeam, "launch") TRACES(cublasSgeam, "launch") TRACES(cudnnReduceTensor, "launch")
TRACES(cudnnBackendExecute, "launch") TRACES(cudaMemsetAsync, "launch") TRACES(cudaMemcpy2DAsync, "launch")

/* The machine. */

int cudaGetDeviceCount(int *n) { return *n = setting("FAKE_CUDA_GPUS", 1), 0; }
int cuDeviceGetCount(int *n) { return cudaGetDeviceCount(n); }
int cuInit(unsigned flags) { return setting("FAKE_CUDA_GPUS", 1) ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int *version) { return *version = setting("FAKE_CUDA_VERSION", 13000), 0; }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGet(int *device, int n) { return *device = n, 0; }
int cuDeviceGetName(char *name, int len, int device) { return snprintf(name, len, "Fake"), 0; }
int cudaSetDevice(int n) { return current = n, 0; }
int cudaGetDevice(int *n) { return *n = current, 0; }
int cuDevicePrimaryCtxRetain(intptr_t *made, int device) { return *made = device + 1, 0; }
int cuCtxPushCurrent_v2(intptr_t pushed) { return context = pushed - 1, 0; }
const char *cudaGetErrorString(int error) { return error == OUT_OF_MEMORY ? "out of memory" : "?"; }
const char *cudaGetErrorName(int error) { return cudaGetErrorString(error); }

int cuDeviceGetAttribute(int *value, int which, int device) {
    switch (which) {
    case 1: return *value = 1024, 0;     /* threads per block */
    case 10: return *value = 32, 0;      /* warp size */
    case 16: return *value = 64, 0;      /* multiprocessors */
    case 75: return *value = capability() / 10, 0;
    case 76: return *value = capability() % 10, 0;
    default: return *value = 200 << 10, 0;
    }
}
int cudaDeviceGetAttribute(int *value, int which, int n) { return cuDeviceGetAttribute(value, which, n); }

/* The start of CUDA 13's cudaDeviceProp. */
struct properties {
    char name[256], ids[28];
    size_t memory, shared_per_block;
    int registers, warp;
    size_t pitch;
    int threads, block[3], grid[3];
    size_t constant;
    int major, minor;
    size_t alignments[2];
    int multiprocessors;
};

int cudaGetDeviceProperties(struct properties *p, int n) {
    for (int *field = (int *)p; field < (int *)p + 180; field++) *field = 200 << 10;
    *p = (struct properties){"Fake", "", capacity(), 48 << 10, 1 << 16, 32, INT32_MAX, 1024,
        {1024, 1024, 64}, {INT32_MAX, 65535, 65535}, 1 << 16, capability() / 10, capability() % 10,
        {512, 32}, 64};
    return 0;
}

/* Memory. */

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *total = setting("FAKE_CUDA_CLAIMED_MEGABYTES", capacity() >> 20) << 20;
    return *free = *total - used[context], 0;
}
int cudaMemGetInfo(size_t *free, size_t *total) { return context = current, cuMemGetInfo_v2(free, total); }

int cudaMalloc(char **start, size_t len) {
    pthread_mutex_lock(&lock);
    int fits = used[current] + len <= capacity();
    if (fits) {
        *start = mmap(NULL, len + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        blocks[count].start = *start, blocks[count].len = len, blocks[count++].gpu = current;
        if ((used[current] += len) > peak[current]) peak[current] = used[current];
    }
    pthread_mutex_unlock(&lock);
    return fits ? 0 : OUT_OF_MEMORY;
}

int cudaFree(char *start) {
    pthread_mutex_lock(&lock);
    for (size_t n = 0; n < count; n++)
        if (blocks[n].start == start) used[blocks[n].gpu] -= blocks[n].len, blocks[n] = blocks[--count];
    return pthread_mutex_unlock(&lock);
}

int cudaMallocHost(void **start, size_t len) { return posix_memalign(start, 4096, len); }
int cudaHostAlloc(void **start, size_t len, unsigned flags) { return cudaMallocHost(start, len); }
int cudaFreeHost(void *start) { return free(start), 0; }

/* Aborts unless these bytes are on the GPU that this thread is using. */
static void on_device(const char *start, size_t len) {
    int found = len == 0;
    pthread_mutex_lock(&lock);
    for (size_t n = 0; n < count; n++)
        found |= blocks[n].gpu == current && blocks[n].start <= start &&
                 start + len <= blocks[n].start + blocks[n].len;
    pthread_mutex_unlock(&lock);
    if (!found) fprintf(stderr, "%zu bytes at %p are not on GPU %d\n", len, start, current), abort();
}

/* What comes back reads as floats of about 0, and as tokens, of which one may end the text. */
int cudaMemcpyAsync(char *to, const char *from, size_t len, int kind, void *stream) {
    static __thread unsigned seed;
    trace(kind == TO_HOST ? "download" : kind == TO_DEVICE ? "upload" : "copy", len);
    if (kind != TO_HOST) on_device(to, len);
    if (kind != TO_DEVICE) on_device(from, len);
    if (kind != TO_HOST) return 0;
    if (len > largest_download) largest_download = len;
    memset(to, 0, len);
    long tokens = setting("FAKE_CUDA_TOKENS", 0);
    for (size_t n = 0; n < len / 8; n++) ((int64_t *)to)[n] = tokens ? rand_r(&seed) % tokens : 1000 + rand_r(&seed) % 1000;
    if (len >= 8 && !tokens && !getenv("FAKE_CUDA_ENDLESS") && rand_r(&seed) % 2) ((int64_t *)to)[rand_r(&seed) % (len / 8)] = 50257;
    return 0;
}
int cudaMemcpy(char *to, const char *from, size_t len, int kind) {
    return cudaMemcpyAsync(to, from, len, kind, NULL), trace("wait", 0);
}

/* Kernels. */

struct dim { unsigned x, y, z; };
static __thread struct dim pushed_grid, pushed_block;

int __cudaPushCallConfiguration(struct dim grid, struct dim block, size_t shared, void *stream) {
    return pushed_grid = grid, pushed_block = block, 0;
}
int __cudaPopCallConfiguration(struct dim *grid, struct dim *block, size_t *shared, void **stream) {
    return *grid = pushed_grid, *block = pushed_block, 0;
}

/* Aborts on a launch that a GPU would refuse. */
int __cudaLaunchKernel(void *kernel, struct dim grid, struct dim block) {
    unsigned threads = block.x * block.y * block.z;
    if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535 || !threads || threads > 1024)
        fprintf(stderr, "a launch of %u x %u x %u blocks of %u\n", grid.x, grid.y, grid.z, threads), abort();
    return launches[current]++, trace("launch", 0);
}

int cudaFuncGetAttributes(size_t *attributes, void *kernel) {
    int *rest = (int *)((size_t *)memset(attributes, 0, 64) + 3);
    return rest[0] = 1024, rest[2] = rest[3] = capability(), 0;
}
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *n) { return *n = 2, 0; }

#define CREATES(name) int name(void **handle) { return *handle = malloc(1), 0; }
CREATES(cudaStreamCreateWithFlags) CREATES(cudaEventCreate) CREATES(cudaEventCreateWithFlags)
CREATES(cublasCreate_v2) CREATES(cublasLtCreate) CREATES(cudnnCreate)
CREATES(cudnnCreateTensorDescriptor) CREATES(cudnnCreateReduceTensorDescriptor)

/* cuDNN: whatever is asked of a descriptor, there is one of it, and a number is 0. */

size_t cudnnGetVersion(void) { return 92900; }
const char *cudnnGetErrorString(int status) { return "?"; }
int cudnnBackendCreateDescriptor(int type, void **made) { return *made = malloc(1), 0; }
int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room, int64_t *n, void *values) {
    enum { INT64 = 3, KNOB = 9, DESCRIPTOR = 15, INT32 = 23 };
    if (n) *n = type == INT64 || type == DESCRIPTOR;
    if (values && (type == INT64 || type == INT32 || type == KNOB)) memset(values, 0, type == INT64 ? 8 : 4);
    return 0;
}
int cudnnGetReductionIndicesSize(void *h, void *r, void *a, void *c, size_t *size) { return *size = 0, 0; }
int cudnnGetReductionWorkspaceSize(void *h, void *r, void *a, void *c, size_t *size) { return *size = 0, 0; }
int cudnnDropoutGetStatesSize(void *h, size_t *size) { return *size = 0, 0; }
int cudnnGetRNNTempSpaceSizes(void *h, void *r, int mode, void *x, size_t *work, size_t *reserve) {
    return *work = *reserve = 0, 0;
}
int cudnnGetRNNWeightParams(void *h, void *r, int layer, size_t size, void *space, int gate,
                            void *m, void **matrix, void *b, void **bias) {
    return *matrix = *bias = space, 0;
}
int cudnnGetTensorNdDescriptor(void *d, int room, int *type, int *rank, int *dims, int *strides) {
    for (int axis = 0; axis < room; axis++) dims[axis] = strides[axis] = 1;
    return *type = 0, *rank = room, 0;
}
