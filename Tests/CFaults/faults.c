// An executable's symbols come before the C library's, so these also catch SQLCipher's calls.
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "CFaults.h"

// A file's contents when it was last synced.
typedef struct unsynced_file {
  ino_t inode;
  int descriptor;
  off_t size;
  char *bytes;
  struct unsynced_file *next;
} unsynced_file;

// What a name stood for when its directory was last synced: a file, or with -1 nothing.
typedef struct unsynced_name {
  char *path;
  int descriptor;
  struct unsynced_name *next;
} unsynced_name;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *watched, *sabotaged_operation, *sabotaged_suffix;
static fault_kind kind;
static long countdown, armed_number;
static bool has_happened, is_disk_full;
static unsynced_file *files;
static unsynced_name *names;

void faults_watch(const char *directory, fault_kind chosen) {
  kind = chosen;
  watched = strdup(directory);
}

void faults_arm(long number) { countdown = armed_number = number; }

bool faults_have_happened(void) { return has_happened; }

void faults_mend(void) { is_disk_full = false; }

void faults_sabotage(const char *operation, const char *suffix) {
  sabotaged_operation = strdup(operation);
  sabotaged_suffix = strdup(suffix);
}

static bool lingers;

void faults_linger_at_exit(void) { lingers = true; }

// Destructors run after every `atexit` handler.
__attribute__((destructor)) static void linger(void) {
  if (lingers) usleep(100000);
}

static int raw_open(const char *path, int flags, mode_t mode) {
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static bool cuts_power(void) { return kind == FAULT_POWER_CUT || kind == FAULT_UNEVEN_POWER_CUT; }

static bool is_watched(const char *path) {
  return watched != NULL && strncmp(path, watched, strlen(watched)) == 0;
}

static bool is_watched_descriptor(int descriptor, char path[PATH_MAX]) {
  if (watched == NULL) return false;
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  ssize_t length = readlink(link, path, PATH_MAX - 1);
  path[length < 0 ? 0 : length] = 0;
  return is_watched(path);
}

static bool is_sabotaged(const char *operation, const char *path) {
  if (sabotaged_operation == NULL || strcmp(operation, sabotaged_operation) != 0) return false;
  size_t length = strlen(path), suffix = strlen(sabotaged_suffix);
  return length >= suffix && strcmp(path + length - suffix, sabotaged_suffix) == 0;
}

static char *contents(int descriptor, off_t *size) {
  struct stat status;
  fstat(descriptor, &status);
  char *bytes = malloc((size_t)status.st_size + 1);
  *size = pread(descriptor, bytes, (size_t)status.st_size, 0);
  return bytes;
}

static void put(int descriptor, const char *bytes, off_t size) {
  syscall(SYS_ftruncate, descriptor, size);
  syscall(SYS_pwrite64, descriptor, bytes, (size_t)size, (off_t)0);
}

static void cut_power(void) {
  srandom((unsigned)armed_number);
  for (unsynced_file *file = files; file != NULL; file = file->next) {
    if (kind == FAULT_POWER_CUT || random() % 2) put(file->descriptor, file->bytes, file->size);
  }
  if (kind == FAULT_UNEVEN_POWER_CUT && random() % 2) return;
  for (unsynced_name *name = names; name != NULL; name = name->next) {
    off_t size = 0;
    char *bytes = name->descriptor < 0 ? NULL : contents(name->descriptor, &size);
    syscall(SYS_unlinkat, AT_FDCWD, name->path, 0);
    if (bytes != NULL) put(raw_open(name->path, O_WRONLY | O_CREAT, 0600), bytes, size);
  }
}

// Counts one operation. True if it is to fail, with errno set.
static bool fails(bool needs_space) {
  pthread_mutex_lock(&mutex);
  bool is_due = countdown > 0 && --countdown == 0;
  if (is_due) has_happened = true;
  if (is_due && kind == FAULT_DISK_FULL) is_disk_full = true;
  if (is_due && cuts_power()) cut_power();
  if (is_due && (kind == FAULT_KILL || cuts_power())) kill(getpid(), SIGKILL);
  bool result = is_due || (is_disk_full && needs_space);
  pthread_mutex_unlock(&mutex);
  if (result) errno = kind == FAULT_DISK_FULL ? ENOSPC : EIO;
  return result;
}

static void before_changing_file(int descriptor, const char *path) {
  if (!cuts_power()) return;
  struct stat status;
  fstat(descriptor, &status);
  pthread_mutex_lock(&mutex);
  unsynced_file *file = files;
  while (file != NULL && file->inode != status.st_ino) file = file->next;
  int copy = file == NULL ? raw_open(path, O_RDWR | O_CLOEXEC, 0) : -1;
  if (copy >= 0) {
    file = malloc(sizeof *file);
    *file = (unsynced_file){status.st_ino, copy, 0, NULL, files};
    file->bytes = contents(copy, &file->size);
    files = file;
  }
  pthread_mutex_unlock(&mutex);
}

static void before_changing_name(const char *path) {
  if (!cuts_power()) return;
  unsynced_name *name = malloc(sizeof *name);
  pthread_mutex_lock(&mutex);
  *name = (unsynced_name){strdup(path), raw_open(path, O_RDONLY | O_CLOEXEC, 0), names};
  names = name;
  pthread_mutex_unlock(&mutex);
}

static void after_syncing(int descriptor, const char *path) {
  struct stat status;
  fstat(descriptor, &status);
  size_t length = strlen(path);
  pthread_mutex_lock(&mutex);
  for (unsynced_file **link = &files; *link != NULL;) {
    unsynced_file *file = *link;
    if (file->inode != status.st_ino) {
      link = &file->next;
      continue;
    }
    *link = file->next;
    close(file->descriptor);
    free(file->bytes);
    free(file);
  }
  for (unsynced_name **link = &names; *link != NULL;) {
    const char *other = (*link)->path;
    bool is_inside = strncmp(other, path, length) == 0 && strrchr(other, '/') == other + length;
    if (is_inside) *link = (*link)->next; else link = &(*link)->next;
  }
  pthread_mutex_unlock(&mutex);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t offset) {
  char path[PATH_MAX];
  if (is_watched_descriptor(descriptor, path)) {
    struct stat status;
    fstat(descriptor, &status);
    if (fails(offset + (off_t)count > status.st_size)) return -1;
    if (is_sabotaged("write", path)) return (ssize_t)count;
    before_changing_file(descriptor, path);
  }
  return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
  char path[PATH_MAX];
  if (descriptor > STDERR_FILENO && is_watched_descriptor(descriptor, path)) {
    if (fails(true)) return -1;
    before_changing_file(descriptor, path);
  }
  return syscall(SYS_write, descriptor, bytes, count);
}

int ftruncate(int descriptor, off_t size) {
  char path[PATH_MAX];
  if (is_watched_descriptor(descriptor, path)) {
    if (fails(false)) return -1;
    before_changing_file(descriptor, path);
  }
  return (int)syscall(SYS_ftruncate, descriptor, size);
}

// The disk is simulated, so a watched file is not really synced.
int fsync(int descriptor) {
  char path[PATH_MAX];
  if (!is_watched_descriptor(descriptor, path)) return (int)syscall(SYS_fsync, descriptor);
  if (fails(false)) return -1;
  if (!is_sabotaged("sync", path)) after_syncing(descriptor, path);
  return 0;
}

int rename(const char *source, const char *target) {
  if (is_watched(target)) {
    if (fails(false)) return -1;
    before_changing_name(source);
    before_changing_name(target);
  }
  return (int)syscall(SYS_renameat2, AT_FDCWD, source, AT_FDCWD, target, 0);
}

int link(const char *source, const char *target) {
  if (is_watched(target)) {
    if (fails(true)) return -1;
    before_changing_name(target);
  }
  return (int)syscall(SYS_linkat, AT_FDCWD, source, AT_FDCWD, target, 0);
}

int unlink(const char *path) {
  if (is_watched(path) && access(path, F_OK) == 0) {
    if (fails(false)) return -1;
    before_changing_name(path);
  }
  return (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if ((flags & O_CREAT) && is_watched(path) && access(path, F_OK) != 0) {
    if (fails(true)) return -1;
    before_changing_name(path);
  }
  return raw_open(path, flags, mode);
}

// The path of `name` in an open directory.
static const char *entry_path(int directory, const char *name, char path[PATH_MAX]) {
  if (directory == AT_FDCWD || !is_watched_descriptor(directory, path)) return name;
  size_t length = strlen(path);
  snprintf(path + length, PATH_MAX - length, "/%s", name);
  return path;
}

int renameat(int source_directory, const char *source, int target_directory, const char *target) {
  char from[PATH_MAX], to[PATH_MAX];
  if (is_watched(entry_path(target_directory, target, to))) {
    return rename(entry_path(source_directory, source, from), entry_path(target_directory, target, to));
  }
  return (int)syscall(SYS_renameat2, source_directory, source, target_directory, target, 0);
}

int unlinkat(int directory, const char *name, int flags) {
  char buffer[PATH_MAX];
  const char *path = entry_path(directory, name, buffer);
  return flags == 0 && is_watched(path) ? unlink(path) : (int)syscall(SYS_unlinkat, directory, name, flags);
}

int openat(int directory, const char *name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  char buffer[PATH_MAX];
  const char *path = entry_path(directory, name, buffer);
  return is_watched(path) ? open(path, flags, mode) : (int)syscall(SYS_openat, directory, name, flags, mode);
}

int fdatasync(int descriptor) __attribute__((alias("fsync")));
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
int ftruncate64(int descriptor, off64_t size) __attribute__((alias("ftruncate")));
ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t offset)
    __attribute__((alias("pwrite")));
