/* Preloaded into the real binary, to make its disk or its clock misbehave. */

#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A switch is a symbolic link in SHIM_SWITCHES to a number, so that it can change while the process runs. */
static long switched(const char *name) {
  const char *folder = getenv("SHIM_SWITCHES");
  char path[PATH_MAX], number[32] = "";
  int before = errno;
  if (!folder) return 0;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  long found = readlink(path, number, sizeof number - 1) > 0 ? atol(number) : 0;
  errno = before;
  return found;
}

/* SHIM_SYNC_MICROS: each fdatasync takes this much longer.
   The switch "sync": above 0 it fails with that errno, and below 0 it only claims success. */
int fdatasync(int file) {
  const char *micros = getenv("SHIM_SYNC_MICROS");
  if (micros) usleep(atoi(micros));
  long error = switched("sync");
  if (error > 0) return errno = error, -1;
  return error < 0 ? 0 : syscall(SYS_fdatasync, file);
}

/* The switch "full": a write of at least that many bytes in the home stores half, and fails with ENOSPC. */
static int is_full(int file, size_t count) {
  long least = switched("full");
  if (!least || count < (size_t)least) return 0;
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, getenv("CLAWPOST_HOME"));
}

ssize_t write(int file, const void *bytes, size_t count) {
  if (!is_full(file, count)) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  return errno = ENOSPC, -1;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  if (!is_full(file, count)) return syscall(SYS_pwrite64, file, bytes, count, offset);
  syscall(SYS_pwrite64, file, bytes, count / 2, offset);
  return errno = ENOSPC, -1;
}

/* The switch "clock": the time of day is off by that many seconds. */
int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += switched("clock");
  return result;
}
