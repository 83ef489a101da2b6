/* A mock of the rknpu kernel driver, preloaded so that Rockchip's real librknnrt can run.
 *
 * It hands out memory and says that every job is done. Nothing is computed.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ACTION, SUBMIT, CREATE, MAP };
enum { HARDWARE_VERSION, DRIVER_VERSION, CLOCK, HAS_IOMMU = 18, SET_NICE };
enum { PAGE = 4096, CORES = 3, REMEMBERED = 16 };

typedef struct { uint32_t kind, value; } Action;
typedef struct {
    uint32_t flags, timeout, first_task, tasks, tasks_done, priority;
    uint64_t addresses[4];
    uint32_t core_mask;
} Submit;
typedef struct { uint32_t handle, flags; uint64_t size, object, address; } Create;
typedef struct { uint32_t handle, unused; uint64_t offset; } Map;

/* For the tests to read: the tasks submitted, the cores asked for, and the memory handed out. */
int rknpu_tasks, rknpu_cores, rknpu_allocations, rknpu_handles[REMEMBERED];

static int device = -1;
static uint64_t next_address = 0x10000000;

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strcmp(path, "/dev/rknpu")) return device = memfd_create("rknpu", 0);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static uint32_t answer(uint32_t kind) {
    switch (kind) {
    case HARDWARE_VERSION: return 0x46495245;
    case DRIVER_VERSION: return 908;
    case CLOCK: return 1000000000;
    case HAS_IOMMU: return 1;
    }
    return 0;
}

int ioctl(int file, unsigned long request, void *data) {
    if ((uint32_t)request == DMA_BUF_IOCTL_SYNC) return 0;
    if (file != device) return syscall(SYS_ioctl, file, request, data);
    Action *action = data;
    Submit *job = data;
    Create *memory = data;
    switch (_IOC_NR(request)) {
    case ACTION:
        if (action->kind == SET_NICE) setpriority(PRIO_PROCESS, 0, (int32_t)action->value);
        action->value = answer(action->kind);
        break;
    case SUBMIT: /* the library counts each task once for each core that the chip has */
        job->tasks_done = job->tasks;
        rknpu_tasks += job->tasks / CORES, rknpu_cores |= job->core_mask;
        break;
    case CREATE:
        memory->size = (memory->size + PAGE - 1) / PAGE * PAGE;
        memory->handle = memfd_create("rknpu-memory", 0);
        rknpu_handles[rknpu_allocations++ % REMEMBERED] = memory->handle;
        memory->object = memory->address = next_address;
        next_address = (next_address + memory->size) % 0xe0000000;
        return ftruncate(memory->handle, memory->size);
    case MAP:
        ((Map *)data)->offset = 0;
    }
    return 0;
}
