/* A camera, as a preloaded library that answers V4L2's ioctls with the kernel's own structs.

   CAMERA_DEVICE  the path that opens it
   CAMERA_MODES   its modes, as in "YU12:640x512,Y16 :320x256". It starts in the first format
   CAMERA_PERIOD  microseconds between frames, whatever rate it is asked for
   CAMERA_PLANES  if not empty, it is multi-planar and pads its rows, as Rockchip's MIPI driver does
   CAMERA_SCRIPT  a letter for each frame: g is good; s is short; e is empty; f is whole but has
                  the error flag; u unplugs it for one attempt to open it. After the last it is gone

   Every 16-bit word of a frame is 19000, plus the frame's place in the script, plus its row. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 20, BUFFERS = 4, CURRENT_FOLDER = -100 };

static int camera = -1, place, unplugged, streaming, planar, queued[BUFFERS];
static struct v4l2_pix_format mode;

static int fail(int reason) {
    errno = reason;
    return -1;
}

/* As the kernel's UVC driver does: an unknown format becomes the first, and the size is the one
   whose area differs least. */
static void choose_mode(struct v4l2_pix_format wanted) {
    const char *modes = getenv("CAMERA_MODES");
    if (!memmem(modes, strlen(modes), &wanted.pixelformat, 4)) memcpy(&wanted.pixelformat, modes, 4);
    mode = (struct v4l2_pix_format){.pixelformat = wanted.pixelformat, .field = V4L2_FIELD_NONE};
    unsigned least = -1, width, height;
    for (const char *each = modes; each; each = strchr(each, ',') ? strchr(each, ',') + 1 : NULL) {
        if (memcmp(each, &wanted.pixelformat, 4)) continue;
        sscanf(each + 5, "%ux%u", &width, &height);
        unsigned shared = (width < wanted.width ? width : wanted.width) *
                          (height < wanted.height ? height : wanted.height);
        unsigned distance = width * height + wanted.width * wanted.height - 2 * shared;
        if (distance < least) least = distance, mode.width = width, mode.height = height;
    }
    mode.bytesperline = planar ? (2 * mode.width + 255) / 256 * 256 : 2 * mode.width;
    mode.sizeimage = mode.bytesperline * mode.height;
}

static int describe_mode(struct v4l2_format *format) {
    if (planar)
        format->fmt.pix_mp = (struct v4l2_pix_format_mplane){
            mode.width, mode.height, mode.pixelformat, mode.field, .num_planes = 1,
            .plane_fmt = {{mode.sizeimage, mode.bytesperline}}};
    else
        format->fmt.pix = mode;
    return 0;
}

static int describe_buffer(struct v4l2_buffer *buffer, unsigned used) {
    unsigned offset = buffer->index * BUFFER_BYTES;
    if (planar)
        buffer->m.planes[0] = (struct v4l2_plane){used, BUFFER_BYTES, {offset}};
    else
        buffer->bytesused = used, buffer->length = BUFFER_BYTES, buffer->m.offset = offset;
    return 0;
}

static int dequeue(struct v4l2_buffer *buffer) {
    static uint16_t words[BUFFER_BYTES / 2];
    unsigned index = place % BUFFERS, row_words = mode.bytesperline / 2;
    if (!streaming || !queued[index]) return fail(EINVAL);
    usleep(atoi(getenv("CAMERA_PERIOD")));
    char kind = getenv("CAMERA_SCRIPT")[place];
    if (!kind) return fail(ENODEV);
    for (unsigned word = 0; word < mode.sizeimage / 2; word++)
        words[word] = word % row_words < mode.width ? 19000 + place + word / row_words : 0;
    place++;
    if ((unplugged = kind == 'u')) return fail(ENODEV);
    unsigned used = kind == 's' ? mode.sizeimage - 7 : kind == 'e' ? 0 : mode.sizeimage;
    if (pwrite(camera, words, used, index * BUFFER_BYTES) < 0) return -1;
    queued[index] = 0;
    buffer->index = index;
    buffer->flags = kind == 'f' ? V4L2_BUF_FLAG_ERROR : 0;
    return describe_buffer(buffer, used);
}

int ioctl(int file, unsigned long request, void *argument) {
    if (file != camera || _IOC_TYPE(request) != 'V')
        return syscall(SYS_ioctl, file, request, argument);
    unsigned type = planar ? V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE : V4L2_BUF_TYPE_VIDEO_CAPTURE;
    struct v4l2_capability *abilities = argument;
    struct v4l2_format *format = argument;
    struct v4l2_streamparm *parameters = argument;
    struct v4l2_requestbuffers *wanted = argument;
    struct v4l2_buffer *buffer = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        abilities->device_caps = planar ? V4L2_CAP_VIDEO_CAPTURE_MPLANE : V4L2_CAP_VIDEO_CAPTURE;
        abilities->device_caps |= V4L2_CAP_STREAMING;
        abilities->capabilities = abilities->device_caps | V4L2_CAP_DEVICE_CAPS;
        return 0;
    case VIDIOC_S_FMT:
        if (streaming) return fail(EBUSY);
        choose_mode(format->fmt.pix); /* fall through */
    case VIDIOC_G_FMT:
        return format->type == type ? describe_mode(format) : fail(EINVAL);
    case VIDIOC_S_PARM:
    case VIDIOC_G_PARM: /* as a Boson does, it states a rate that it may not keep */
        if (planar) return fail(ENOTTY);
        parameters->parm.capture.timeperframe = (struct v4l2_fract){1, 30};
        return 0;
    case VIDIOC_REQBUFS:
        wanted->count = wanted->count ? BUFFERS : 0;
        return wanted->type == type && wanted->memory == V4L2_MEMORY_MMAP ? 0 : fail(EINVAL);
    case VIDIOC_QUERYBUF:
    case VIDIOC_QBUF:
    case VIDIOC_DQBUF:
        if (buffer->type != type || buffer->memory != V4L2_MEMORY_MMAP) return fail(EINVAL);
        if (planar && !buffer->length) return fail(EINVAL);
        if ((unsigned)request == VIDIOC_DQBUF) return dequeue(buffer);
        if ((unsigned)request == VIDIOC_QBUF && queued[buffer->index]++) return fail(EINVAL);
        return describe_buffer(buffer, 0);
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        streaming = (unsigned)request == VIDIOC_STREAMON;
        if (!streaming) memset(queued, 0, sizeof queued);
        return *(unsigned *)argument == type ? 0 : fail(EINVAL);
    }
    return fail(ENOTTY);
}

int open(const char *path, int flags, unsigned permissions) {
    if (strcmp(path, getenv("CAMERA_DEVICE")))
        return syscall(SYS_openat, CURRENT_FOLDER, path, flags, permissions);
    if (unplugged || !getenv("CAMERA_SCRIPT")[place]) return unplugged = 0, fail(ENOENT);
    camera = memfd_create("camera", 0);
    planar = *getenv("CAMERA_PLANES"), streaming = 0;
    memset(queued, 0, sizeof queued);
    choose_mode((struct v4l2_pix_format){.width = 640, .height = 512});
    return ftruncate(camera, BUFFERS * BUFFER_BYTES) ? -1 : camera;
}

int open64(const char *path, int flags, unsigned permissions) {
    return open(path, flags, permissions);
}
