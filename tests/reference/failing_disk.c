/* Preloaded, this fails one operation on the files below FAULT_ROOT: the one numbered FAULT_AT,
 * from 0. Each operation is noted in FAULT_LOG. One that adds to the disk finds it full, and a write
 * first puts out half of its bytes; any other meets an I/O error. With FAULT_KILLS, only operations
 * that change which files there are count, and the process is killed before that one. */

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int fails(const char *operation, const char *path, int error) {
    static atomic_long count;
    const char *root = getenv("FAULT_ROOT");
    if (!path || strncmp(path, root, strlen(root)) != 0) return 0;
    int kills = getenv("FAULT_KILLS") != NULL;
    if (kills && !strstr("link rename delete", operation)) return 0;

    char line[PATH_MAX + 32];
    int log = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, line, snprintf(line, sizeof line, "%s %s\n", operation, path));
    close(log);
    if (count++ != atol(getenv("FAULT_AT"))) return 0;
    if (kills) raise(SIGKILL);
    errno = error;
    return 1;
}

static int fails_on(const char *operation, int file, int error) {
    char link[32], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && fails(operation, path, error);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return fails("open", path, flags & O_CREAT ? ENOSPC : EIO) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t count) {
    if (!fails_on("write", file, ENOSPC)) return REAL(write)(file, bytes, count);
    REAL(write)(file, bytes, count / 2);
    errno = ENOSPC;
    return -1;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t at) {
    return fails_on("write", file, ENOSPC) ? -1 : REAL(pwrite64)(file, bytes, count, at);
}

ssize_t copy_file_range(int from, off64_t *at, int to, off64_t *to_at, size_t count, unsigned flags) {
    return fails_on("write", to, ENOSPC) ? -1 : REAL(copy_file_range)(from, at, to, to_at, count, flags);
}

ssize_t read(int file, void *bytes, size_t count) {
    return fails_on("read", file, EIO) ? -1 : REAL(read)(file, bytes, count);
}

ssize_t pread64(int file, void *bytes, size_t count, off64_t at) {
    return fails_on("read", file, EIO) ? -1 : REAL(pread64)(file, bytes, count, at);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
    return fails("stat", path, EIO) ? -1 : REAL(statx)(folder, path, flags, mask, found);
}

struct dirent64 *readdir64(DIR *folder) {
    return fails_on("list", dirfd(folder), EIO) ? NULL : REAL(readdir64)(folder);
}

DIR *opendir(const char *path) { return fails("list", path, EIO) ? NULL : REAL(opendir)(path); }
char *realpath(const char *path, char *to) { return fails("resolve", path, EIO) ? NULL : REAL(realpath)(path, to); }
int fsync(int file) { return fails_on("sync", file, ENOSPC) ? -1 : REAL(fsync)(file); }
int mkdir(const char *path, mode_t mode) { return fails("mkdir", path, ENOSPC) ? -1 : REAL(mkdir)(path, mode); }
int rename(const char *from, const char *to) { return fails("rename", to, ENOSPC) ? -1 : REAL(rename)(from, to); }
int unlink(const char *path) { return fails("delete", path, EIO) ? -1 : REAL(unlink)(path); }
int linkat(int at, const char *from, int to_at, const char *to, int flags) {
    return fails("link", to, ENOSPC) ? -1 : REAL(linkat)(at, from, to_at, to, flags);
}
