/* Stands in for the libcuda of one VERSION. It answers the calls of a small kernel, and computes nothing. */

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNAVAILABLE = 46, NO_DEVICE = 100, LAUNCH_FAILED = 719, DRIVER_MISMATCH = 803, UNKNOWN = 999 };

static int memory;

/* Where no module is behind a device, only the cgroup's refusal counts. */
static int may_open(const char *path) {
    struct stat file;
    if (stat(path, &file) || !S_ISCHR(file.st_mode)) return 0;
    int descriptor = open(path, O_RDWR);
    return descriptor < 0 ? errno != EPERM : !close(descriptor);
}

int cuInit(unsigned flags) {
    char loaded[32] = "";
    FILE *file = fopen("/sys/module/nvidia/version", "r");
    if (!file || fscanf(file, "%31s", loaded) != 1) return NO_DEVICE;
    if (strcmp(loaded, VERSION)) return DRIVER_MISMATCH;
    return may_open("/dev/nvidiactl") && may_open("/dev/nvidia-uvm") ? 0 : UNKNOWN;
}

int cuDeviceGetCount(int *count) {
    glob_t gpus;
    *count = glob("/proc/driver/nvidia/gpus/*", 0, NULL, &gpus) ? 0 : gpus.gl_pathc;
    return 0;
}

/* A file of this name makes every GPU unavailable. */
int cuDevicePrimaryCtxRetain(void) { return access("/run/unavailable-" VERSION, F_OK) ? 0 : UNAVAILABLE; }

int cuMemAlloc_v2(int **address) { *address = &memory; return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuLaunchKernel(void *kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, int ***parameters) {
    **parameters[0] = 42;
    return strcmp(VERSION, CRASHING) ? 0 : LAUNCH_FAILED;
}

#define SUCCEEDS(name) int name(void) { return 0; }
SUCCEEDS(cuDeviceGet) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuDevicePrimaryCtxRelease)
