/* Under LD_PRELOAD, it gives a process the receive buffers of an ordinary user on a stock Ubuntu. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int rmem_max = 212992;

int setsockopt(int socket, int level, int name, const void *value, socklen_t size) {
  if (level == SOL_SOCKET && name == SO_RCVBUFFORCE) {
    errno = EPERM;
    return -1;
  }
  if (level == SOL_SOCKET && name == SO_RCVBUF && *(const int *)value > rmem_max) value = &rmem_max;
  return syscall(SYS_setsockopt, socket, level, name, value, size);
}
