// A stand-in for one Intel GPU behind the `xe` kernel driver: enough for ANV to create a device
// and compile shaders. Nothing executes, but `stand_in_capture` saves what a GPU would be given.
// XE_STAND_IN names the model. For `xelift-drm` it also plays `i915`, and if XE_STAND_IN_CAPTURE is
// set it saves each submission to the files `steps` and `contents`.
//
// It replaces libdrm's device discovery, so real GPUs are never listed or opened. The "device" is
// an anonymous sparse file: a buffer object is a range of it, which makes mmap work unchanged.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define GIB (1ull << 30)
#define GRANULE (64ull << 10)  // A buffer's handle is its offset in the file, in granules.
#define FILE_BYTES (1024 * GIB)

static const struct model {
    const char *name;
    uint16_t pci_id, revision, ip_major, ip_minor;
    uint32_t vram_gib, slices, cores, eus_per_core, threads_per_eu, l3_banks;
    const char *driver;
} models[] = {
    {"dg2", 0x56a0, 8, 12, 55, 16, 8, 32, 16, 8, 32, "xe"},  // Arc A770
    {"dg2-i915", 0x56a0, 8, 12, 55, 16, 8, 32, 16, 8, 32, "i915"},
    {"bmg", 0xe20b, 0, 20, 1, 12, 5, 20, 8, 8, 24, "xe"},  // Arc B580
    {"ptl", 0xb080, 4, 30, 0, 0, 2, 12, 8, 10, 8, "xe"},  // Arc B390
};

static const struct model *model;
static int memory = -1;
static struct stat memory_id;
static char node_name[] = "xe-stand-in";

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("XE_STAND_IN");
    for (size_t i = 0; name && i < LENGTH(models); i++)
        if (!strcmp(name, models[i].name)) model = &models[i];
    if (!model) {
        fputs("stand-in: set XE_STAND_IN to dg2, dg2-i915, bmg or ptl\n", stderr);
        exit(2);
    }
    memory = memfd_create(node_name, MFD_CLOEXEC);
    if (memory < 0 || ftruncate(memory, FILE_BYTES) || fstat(memory, &memory_id)) {
        perror("stand-in");
        exit(2);
    }
}

static bool is_stand_in(int fd) {
    struct stat id;
    return !fstat(fd, &id) && id.st_dev == memory_id.st_dev && id.st_ino == memory_id.st_ino;
}

// libdrm's discovery calls.

struct drm_device {
    char **nodes;
    int node_mask, bus_type;
    struct pci_address { uint16_t domain; uint8_t bus, slot, function; } *address;
    struct pci_identity { uint16_t vendor, device, subvendor, subdevice; uint8_t revision; } *identity;
};

static struct drm_device *describe(void) {
    enum { RENDER_NODE = 2, PCI_BUS = 0 };
    static char *nodes[] = {"", "", [RENDER_NODE] = node_name};
    static struct pci_address address = {.bus = 3};
    static struct pci_identity identity = {.vendor = 0x8086};
    static struct drm_device device = {nodes, 1 << RENDER_NODE, PCI_BUS, &address, &identity};
    identity.device = model->pci_id;
    identity.revision = model->revision;
    return &device;
}

int drmGetDevices2(uint32_t flags, struct drm_device **devices, int room) {
    (void)flags;
    if (devices && room < 1) return 0;
    if (devices) devices[0] = describe();
    return 1;
}

int drmGetDevice2(int fd, uint32_t flags, struct drm_device **device) {
    (void)flags;
    if (!is_stand_in(fd)) return -ENODEV;
    *device = describe();
    return 0;
}

void drmFreeDevice(struct drm_device **device) { *device = NULL; }
void drmFreeDevices(struct drm_device **devices, int count) { (void)devices, (void)count; }

int open64(const char *path, int flags, ...) {
    if (!strcmp(path, node_name)) return fcntl(memory, F_DUPFD_CLOEXEC, 0);
    mode_t mode = 0;
    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
        va_list rest;
        va_start(rest, flags);
        mode = va_arg(rest, mode_t);
        va_end(rest);
    }
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

// The kernel interface. Structs stop after the last field in use.

struct query { uint64_t extensions; uint32_t kind, size; void *data; };

static int reply(struct query *query, const void *answer, size_t size) {
    if (query->size == 0) query->size = size;
    else if (query->size == size) memcpy(query->data, answer, size);
    else return EINVAL;
    return 0;
}

static int answer_query(struct query *query) {
    enum { ENGINES, REGIONS, CONFIG, GTS, HWCONFIG, TOPOLOGY };
    const uint64_t vram = model->vram_gib * GIB;
    const uint32_t page = model->ip_major < 20 ? 65536 : 4096;

    switch (query->kind) {
    case ENGINES: {
        const uint64_t one_render_engine[5] = {1};
        return reply(query, one_render_engine, sizeof one_render_engine);
    }
    case REGIONS: {
        const struct {
            uint64_t count;
            struct { uint16_t kind, instance; uint32_t page; uint64_t total, used, visible, rest[7]; } each[2];
        } regions = {vram ? 2 : 1, {{0, 0, 4096, 32 * GIB, 0, 0, {0}}, {1, 1, page, vram, 0, vram, {0}}}};
        return reply(query, &regions, sizeof regions);
    }
    case CONFIG: {
        const struct { uint64_t count, identity, has_vram, alignment, address_bits, top_priority; } config =
            {5, model->pci_id | model->revision << 16, vram != 0, page, 48, 1};
        return reply(query, &config, sizeof config);
    }
    case GTS: {
        const struct {
            uint64_t count;
            uint16_t kind_and_ids[6];
            uint32_t clock;
            uint64_t near_regions, far_regions;
            uint16_t version[4];
            uint64_t rest[7];
        } gts = {1, {0}, 19200000, vram ? 2 : 1, vram != 0, {model->ip_major, model->ip_minor, model->revision}, {0}};
        return reply(query, &gts, sizeof gts);
    }
    case HWCONFIG: {
        enum { SLICES = 1, CORES = 2, EUS_PER_CORE = 3, PIXEL_PIPES = 4, THREADS_PER_EU = 15, GEOMETRY_PIPES = 63 };
        const uint32_t key_length_value[][3] = {
            {SLICES, 1, model->slices}, {CORES, 1, model->cores}, {EUS_PER_CORE, 1, model->eus_per_core},
            {PIXEL_PIPES, 1, 2}, {THREADS_PER_EU, 1, model->threads_per_eu}, {GEOMETRY_PIPES, 1, 1}};
        return reply(query, key_length_value, sizeof key_length_value);
    }
    case TOPOLOGY: {
        enum { GEOMETRY_CORES = 1, COMPUTE_CORES, L3_BANKS, SIMD8_EUS, SIMD16_EUS };
        const struct { uint16_t gt, kind; uint32_t bytes; uint64_t bits; } masks[] = {
            {0, GEOMETRY_CORES, 8, (1ull << model->cores) - 1},
            {0, COMPUTE_CORES, 8, (1ull << model->cores) - 1},
            {0, L3_BANKS, 8, (1ull << model->l3_banks) - 1},
            {0, model->ip_major < 20 ? SIMD8_EUS : SIMD16_EUS, 8, (1ull << model->eus_per_core) - 1}};
        return reply(query, masks, sizeof masks);
    }
    default:
        return EINVAL;
    }
}

struct bind { uint64_t extensions; uint32_t handle, caching; uint64_t offset, size, address; uint32_t op, rest[9]; };
enum { MAP, UNMAP };

static struct bind bound[4096];
static size_t bound_count;
static uint64_t last_batch;
// A copy, since the driver sets up its queue with this batch and then reuses the memory.
static uint32_t first_batch[1024];

// Where the file holds the byte at a GPU address, or -1.
static off_t file_offset(uint64_t address) {
    for (const struct bind *range = bound; range < bound + bound_count; range++) {
        const uint64_t at = (address - range->address) & ((1ull << 48) - 1);
        if (at < range->size) return range->handle * GRANULE + range->offset + at;
    }
    return -1;
}

static int record_bind(const struct bind *bind) {
    if (bind->op == MAP && bind->handle) {
        if (bound_count == LENGTH(bound)) return ENOMEM;
        bound[bound_count++] = *bind;
    }
    for (size_t i = bound_count; bind->op == UNMAP && i-- > 0;)
        if (bound[i].address - bind->address < bind->size) bound[i] = bound[--bound_count];
    return 0;
}

// Writes to `steps` JSON lines for the batches and for every bound range, and to `contents` the parts
// of those ranges that the driver has touched.
void stand_in_capture(FILE *steps, FILE *contents) {
    fprintf(steps, "{\"step\": \"batches\", \"last\": %lu, \"first\": [%u", last_batch, first_batch[0]);
    for (size_t i = 1; i < LENGTH(first_batch); i++) fprintf(steps, ",%u", first_batch[i]);
    fputs("]}\n", steps);
    for (const struct bind *range = bound; range < bound + bound_count; range++) {
        fprintf(steps, "{\"step\": \"range\", \"address\": %lu, \"size\": %lu}\n", range->address, range->size);
        const off_t start = range->handle * GRANULE + range->offset, end = start + range->size;
        for (off_t at = start, hole; (at = lseek(memory, at, SEEK_DATA)) >= 0 && at < end; at = hole) {
            hole = MIN(lseek(memory, at, SEEK_HOLE), end);
            fprintf(steps, "{\"step\": \"contents\", \"address\": %lu, \"size\": %lu}\n", range->address + at - start, hole - at);
            fwrite(mmap(NULL, hole - at, PROT_READ, MAP_SHARED, memory, at), 1, hole - at, contents);
        }
    }
}

// Overwrites the batch that was submitted last, and says whether it could.
bool stand_in_replace_batch(const uint32_t *dwords, size_t count) {
    return pwrite(memory, dwords, 4 * count, file_offset(last_batch)) == (ssize_t)(4 * count);
}

static int record_batch(uint64_t address) {
    if (!last_batch && pread(memory, first_batch, sizeof first_batch, file_offset(address)) < 0) return EFAULT;
    last_batch = address;
    if (!getenv("XE_STAND_IN_CAPTURE")) return 0;
    FILE *steps = fopen("steps", "w"), *contents = fopen("contents", "w");
    if (!steps || !contents) return EIO;
    stand_in_capture(steps, contents);
    return fclose(steps) | fclose(contents) ? EIO : 0;
}

static atomic_uint last_id;
// The size of each buffer, at its handle's place. i915 binds whole buffers.
static uint32_t granules_of[FILE_BYTES / GRANULE];

static int create_buffer(uint64_t size, uint32_t *handle) {
    static atomic_ullong next_granule = 1;
    const uint64_t granules = (size + GRANULE - 1) / GRANULE, first = atomic_fetch_add(&next_granule, granules);
    if (first + granules >= LENGTH(granules_of)) return ENOMEM;
    granules_of[*handle = first] = granules;
    return 0;
}

struct i915_query { uint64_t kind; int32_t length; uint32_t flags; void *data; };

static int reply_i915(struct i915_query *query, const void *answer, int32_t size) {
    if (query->length >= size) memcpy(query->data, answer, size);
    query->length = query->length == 0 || query->length >= size ? size : -EINVAL;
    return 0;
}

static int answer_i915_query(struct i915_query *query) {
    enum { TOPOLOGY = 1, REGIONS = 4 };
    const uint64_t vram = model->vram_gib * GIB;
    const struct {
        uint32_t count, reserved[3];
        struct { uint16_t kind, instance; uint32_t reserved; uint64_t total, unused, visible, rest[7]; } each[2];
    } regions = {2, {0}, {{0, 0, 0, 32 * GIB, 0, 0, {0}}, {1, 0, 0, vram, vram, vram, {0}}}};
    // One slice, of 32 cores with 16 EUs each.
    struct { uint16_t flags, most[3], offsets_and_strides[4]; uint8_t masks[70]; } topology =
        {0, {1, 32, 16}, {1, 4, 5, 2}, {1}};
    memset(topology.masks + 1, 0xff, 68);

    if (query->kind == TOPOLOGY) return reply_i915(query, &topology, sizeof topology);
    return query->kind == REGIONS ? reply_i915(query, &regions, sizeof regions) : EINVAL;
}

static int answer_i915(unsigned number, void *argument) {
    enum { GET_PARAM = 0x46, MMAP_OFFSET = 0x64, EXEC = 0x69, CONTEXT_CREATE = 0x6d, RESET_STATS = 0x72, QUERY = 0x79, CREATE = 0x7c };
    switch (number) {
    case GET_PARAM: {
        enum { PCI_ID = 4, REVISION = 32, CLOCK = 51 };
        const struct { int which, *value; } *p = argument;
        *p->value = p->which == PCI_ID ? model->pci_id : p->which == REVISION ? model->revision : 19200000;
        return p->which == PCI_ID || p->which == REVISION || p->which == CLOCK ? 0 : EINVAL;
    }
    case QUERY:
        return answer_i915_query(((struct { uint32_t count, flags; struct i915_query *items; } *)argument)->items);
    case CREATE: {
        struct { uint64_t size; uint32_t handle; } *buffer = argument;
        return create_buffer(buffer->size, &buffer->handle);
    }
    case MMAP_OFFSET: {
        struct { uint32_t handle, pad; uint64_t offset; } *map = argument;
        map->offset = map->handle * GRANULE;
        return 0;
    }
    case CONTEXT_CREATE:
        *(uint32_t *)argument = ++last_id;
        return 0;
    case EXEC: {
        const struct {
            struct { uint32_t handle, relocations; uint64_t before[2], address, after[3]; } *buffers;
            uint32_t count, start;
        } *exec = argument;
        if (exec->count == 0 || exec->count > LENGTH(bound)) return EINVAL;
        for (bound_count = 0; bound_count < exec->count; bound_count++) {
            const uint32_t handle = exec->buffers[bound_count].handle;
            bound[bound_count] = (struct bind){.handle = handle, .size = granules_of[handle] * GRANULE,
                                               .address = exec->buffers[bound_count].address};
        }
        return record_batch(bound[bound_count - 1].address + exec->start);
    }
    default:
        return number == RESET_STATS ? 0 : EINVAL;
    }
}

// Returns an errno value, or 0.
static int answer(unsigned number, void *argument) {
    enum {
        VERSION = 0x00, GEM_CLOSE = 0x09, GET_CAP = 0x0c,
        QUERY = 0x40, GEM_CREATE, GEM_MMAP_OFFSET, VM_CREATE, VM_DESTROY, VM_BIND,
        QUEUE_CREATE, QUEUE_DESTROY, QUEUE_GET_PROPERTY, EXEC,
        SYNC_CREATE = 0xbf, SYNC_DESTROY, SYNC_WAIT = 0xc3, SYNC_RESET, SYNC_SIGNAL,
        TIMELINE_WAIT = 0xca, TIMELINE_QUERY, SYNC_TRANSFER, TIMELINE_SIGNAL,
    };
    const int is_drivers_own = number >= QUERY && number < 0xa0;
    if (is_drivers_own && !strcmp(model->driver, "i915")) return answer_i915(number, argument);

    switch (number) {
    case VERSION: {
        struct { int version[3]; struct { size_t length; char *text; } name_date_description[3]; } *v = argument;
        v->version[0] = v->version[1] = v->version[2] = 1;
        for (int i = 0; i < 3; i++) {
            const size_t length = strlen(model->driver);
            if (v->name_date_description[i].length >= length) memcpy(v->name_date_description[i].text, model->driver, length);
            v->name_date_description[i].length = length;
        }
        return 0;
    }
    case GET_CAP: {
        enum { SYNC_OBJECTS = 0x13, TIMELINES };
        struct { uint64_t which, value; } *cap = argument;
        cap->value = cap->which == SYNC_OBJECTS || cap->which == TIMELINES;
        return 0;
    }
    case QUERY:
        return answer_query(argument);
    case GEM_CREATE: {
        struct { uint64_t extensions, size; uint32_t placement, flags, vm, handle; } *buffer = argument;
        return create_buffer(buffer->size, &buffer->handle);
    }
    case GEM_MMAP_OFFSET: {
        struct { uint64_t extensions; uint32_t handle, flags; uint64_t offset; } *map = argument;
        map->offset = map->handle * GRANULE;
        return 0;
    }
    case VM_CREATE:
        ((struct { uint32_t before[3], id; } *)argument)->id = ++last_id;
        return 0;
    case QUEUE_CREATE:
        ((struct { uint32_t before[5], id; } *)argument)->id = ++last_id;
        return 0;
    case SYNC_CREATE:
        *(uint32_t *)argument = ++last_id;
        return 0;
    case VM_BIND: {
        const struct { uint32_t before[5], count; union { struct bind one, *many; }; } *binds = argument;
        int error = 0;
        for (uint32_t i = 0; i < binds->count && !error; i++)
            error = record_bind(binds->count == 1 ? &binds->one : &binds->many[i]);
        return error;
    }
    case EXEC: {
        const uint64_t batch = ((struct { uint64_t before[3], address; } *)argument)->address;
        return batch ? record_batch(batch) : 0;
    }
    case GEM_CLOSE: case VM_DESTROY: case QUEUE_DESTROY: case QUEUE_GET_PROPERTY:
    case SYNC_DESTROY: case SYNC_WAIT: case SYNC_RESET: case SYNC_SIGNAL:
    case TIMELINE_WAIT: case TIMELINE_QUERY: case SYNC_TRANSFER: case TIMELINE_SIGNAL:
        return 0;
    default:
        return EINVAL;
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (!is_stand_in(fd)) return syscall(SYS_ioctl, fd, request, argument);

    const int error = _IOC_TYPE(request) == 'd' ? answer(_IOC_NR(request), argument) : ENOTTY;
    if (error) errno = error;
    return error ? -1 : 0;
}
