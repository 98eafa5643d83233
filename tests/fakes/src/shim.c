#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* SHIM_SYNC_MICROS: each fdatasync takes this much longer. */
int fdatasync(int file) {
  const char *micros = getenv("SHIM_SYNC_MICROS");
  if (micros) usleep(atoi(micros));
  return syscall(SYS_fdatasync, file);
}
