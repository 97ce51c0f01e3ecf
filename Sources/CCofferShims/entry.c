#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "CCofferShims.h"

static int fail(int descriptor, int number) {
  close(descriptor);
  errno = number;
  return -1;
}

int coffer_open_entry(int directory, const char *name, int flags) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer. It means nothing to a plain file.
  int always = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY;
  int descriptor;
  do {
    descriptor = openat(directory, name, flags | always, 0600);
  } while (descriptor < 0 && errno == EINTR);
  if (descriptor < 0) return -1;

  // In a process that has closed its standard streams, a stray print would land in the file.
  if (descriptor <= STDERR_FILENO) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0) return fail(descriptor, errno);
    close(descriptor);
    descriptor = moved;
  }

  struct stat file, parent;
  if (fstat(descriptor, &file) != 0 || fstat(directory, &parent) != 0) return fail(descriptor, errno);
  if (!S_ISREG(file.st_mode)) return fail(descriptor, S_ISDIR(file.st_mode) ? EISDIR : ENXIO);
  if (file.st_uid == parent.st_uid) return descriptor;
  if (file.st_nlink > 1) return fail(descriptor, EMLINK);
  // What root makes in a service's vault must stay usable by the service.
  bool is_new = (flags & O_CREAT) && file.st_size == 0;
  if (is_new && geteuid() == 0 && fchown(descriptor, parent.st_uid, parent.st_gid) != 0) {
    // A file system without owners refuses, and keeps nobody out either.
    if (errno != EPERM && errno != EINVAL) return fail(descriptor, errno);
  }
  return descriptor;
}

int coffer_open_name(int directory, const char *name) {
  return openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

bool coffer_write_out(int descriptor) {
  if (sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0) return true;
  // A pipe refuses, and so may a sandbox.
  return errno != EIO && errno != ENOSPC && errno != EDQUOT;
}

const int coffer_set_description_lock = F_OFD_SETLK, coffer_get_description_lock = F_OFD_GETLK;
