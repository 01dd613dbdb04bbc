/* Preloaded into the recorder's processes, to step their wall clock, to fill or stall their disk, and to log each
 * fsync. The test steers it through FAULTS_CONTROL, which holds two int64: the step in seconds, and the disk's state. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { WORKING, FULL, STALLED };
static volatile int64_t idle[2], *control = idle;
static const char *disk = "/nowhere";
static int sync_log = -1;

__attribute__((constructor)) static void start(void) {
  int fd = open(getenv("FAULTS_CONTROL"), O_RDONLY);
  control = mmap(NULL, sizeof idle, PROT_READ, MAP_SHARED, fd, 0);
  close(fd);
  disk = strdup(getenv("FAULTS_DISK"));
  sync_log = open(getenv("FAULTS_SYNC_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
}

#define NEXT(name) static __typeof__(name) *next; if (!next) next = dlsym(RTLD_NEXT, #name)

int clock_gettime(clockid_t clock, struct timespec *time) {
  NEXT(clock_gettime);
  int result = next(clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += control[0];
  return result;
}

/* The kernel's clock has not stepped, so deadlines on the wall clock are stepped back. */
static struct timespec real(const struct timespec *deadline) {
  struct timespec result = *deadline;
  if (result.tv_sec > 1000000000) result.tv_sec -= control[0];
  return result;
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline) {
  static __typeof__(pthread_cond_timedwait) *next;
  if (!next) next = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  if (!next) next = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
  struct timespec until = real(deadline);
  return next(condition, mutex, &until);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
  NEXT(sem_timedwait);
  struct timespec until = real(deadline);
  return next(semaphore, &until);
}

static int is_on_disk(int fd, char *path) {
  char link[40];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t size = readlink(link, path, PATH_MAX - 1);
  path[size < 0 ? 0 : size] = 0;
  return strncmp(path, disk, strlen(disk)) == 0;
}

static int is_refused(int fd) {
  char path[PATH_MAX];
  if (control[1] == WORKING || !is_on_disk(fd, path)) return 0;
  while (control[1] == STALLED) usleep(10000);
  errno = ENOSPC;
  return control[1] == FULL;
}

ssize_t write(int fd, const void *data, size_t size) { return is_refused(fd) ? -1 : syscall(SYS_write, fd, data, size); }

ssize_t writev(int fd, const struct iovec *parts, int count) {
  return is_refused(fd) ? -1 : syscall(SYS_writev, fd, parts, count);
}

/* Logs "file INODE SIZE" or "folder PATH NAME...", separated by tabs, once the sync has returned. */
int fsync(int fd) {
  char path[PATH_MAX], *line;
  size_t size;
  struct stat status;
  if (!is_on_disk(fd, path) || fstat(fd, &status)) return syscall(SYS_fsync, fd);
  FILE *text = open_memstream(&line, &size);
  DIR *folder = S_ISDIR(status.st_mode) ? opendir(path) : NULL;
  if (folder) {
    fprintf(text, "folder\t%s", path);
    for (struct dirent *entry; (entry = readdir(folder));) fprintf(text, "\t%s", entry->d_name);
    closedir(folder);
  } else {
    fprintf(text, "file\t%lu\t%ld", status.st_ino, status.st_size);
  }
  fputc('\n', text);
  fclose(text);
  int result = syscall(SYS_fsync, fd);
  syscall(SYS_write, sync_log, line, size);
  free(line);
  return result;
}
