// Preloaded into a node to play its disk. It notes how much of each file has been synced, and
// fails the end of each write, all of it, or syncs while the file `full`, `jammed` or `failing`
// exists in the working directory.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void note(struct stat *file, long size) {
    char line[64];
    int len = snprintf(line, sizeof line, "%lu %ld\n", (unsigned long)file->st_ino, size);
    int log = open("synced", O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, line, len);
    close(log);
}

ssize_t write(int fd, const void *bytes, size_t len) {
    struct stat file;
    if (fd > STDERR_FILENO && fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
        // Inode numbers are reused.
        if (file.st_size == 0) note(&file, 0);
        if (access("jammed", F_OK) == 0) return errno = ENOSPC, -1;
        if (access("full", F_OK) == 0) {
            if (len < 8) return errno = ENOSPC, -1;
            len /= 2;
        }
    }
    return syscall(SYS_write, fd, bytes, len);
}

// Only the notes decide what survives, so the real disk need not be waited for.
int fsync(int fd) {
    struct stat file;
    if (access("failing", F_OK) == 0) return errno = EIO, -1;
    if (fstat(fd, &file) == 0) note(&file, file.st_size);
    return 0;
}

int fdatasync(int fd) { return fsync(fd); }
