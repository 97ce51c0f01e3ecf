// Names and bytes. vfs.h says what this file system is for.
#define _GNU_SOURCE
#include "vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "vfs_database.h"

/// Serves every path that is not in a vault, such as an import's source.
static sqlite3_vfs *system_vfs;

/// The last part of a path of the form /proc/self/fd/DIRECTORY/NAME, or NULL. /proc itself is never used.
static const char *entry_name(const char *path, int *directory) {
  int length = 0;
  if (path == NULL || sscanf(path, "/proc/self/fd/%d/%n", directory, &length) != 1 || length == 0) return NULL;
  return strchr(path + length, '/') == NULL ? path + length : NULL;
}

// MARK: An open file

static int file_close(sqlite3_file *base) {
  struct vault_file *file = (struct vault_file *)base;
  if (file->database != NULL) {
    if (file->link != NULL) file->link->changes = NULL;
    vault_file_close_database(file);
  } else {
    close(file->descriptor);
  }
  return SQLITE_OK;
}

static int file_read(sqlite3_file *base, void *buffer, int count, sqlite3_int64 offset) {
  struct vault_file *file = (struct vault_file *)base;
  int status = file->owner != NULL ? log_checksums_prepare_read(&file->owner->blanks, base, count, &offset) : SQLITE_OK;
  if (status != SQLITE_OK) return status;
  for (int done = 0; done < count;) {
    ssize_t step = pread(file->descriptor, (char *)buffer + done, (size_t)(count - done), offset + done);
    coffer_stop_if_exiting();
    if (step < 0 && errno == EINTR) continue;
    // As SQLite has it: a disk that cannot read a block counts as damage, not as a passing failure.
    if (step < 0) return errno == EIO ? SQLITE_IOERR_CORRUPTFS : SQLITE_IOERR_READ;
    if (step == 0) {
      memset((char *)buffer + done, 0, (size_t)(count - done));
      return SQLITE_IOERR_SHORT_READ;
    }
    done += (int)step;
  }
  return SQLITE_OK;
}

static int file_write(sqlite3_file *base, const void *buffer, int count, sqlite3_int64 offset) {
  struct vault_file *file = (struct vault_file *)base;
  file->has_unsynced_writes = true;
  if (file->owner != NULL) {
    file->owner->has_written_log = true;
    log_checksums_note_write(&file->owner->blanks, buffer, count, offset);
    coffer_changes_note_write(&file->owner->database->changes, buffer, count, offset);
  }
  for (int done = 0; done < count;) {
    coffer_stop_if_exiting();
    ssize_t step = pwrite(file->descriptor, (const char *)buffer + done, (size_t)(count - done), offset + done);
    if (step < 0 && errno == EINTR) continue;
    if (step <= 0) return step == 0 || errno == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    done += (int)step;
  }
  // Not for a log: the disk's error would be hidden from earlier commits, which wait for a sync.
  if (file->database == NULL || (file->pending_bytes += count) < coffer_write_out_interval) return SQLITE_OK;
  file->pending_bytes = 0;
  return coffer_write_out(file->descriptor) ? SQLITE_OK : SQLITE_IOERR_WRITE;
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size) {
  while (ftruncate(((struct vault_file *)base)->descriptor, size) != 0) {
    if (errno != EINTR) return SQLITE_IOERR_TRUNCATE;
  }
  return SQLITE_OK;
}

static int file_sync(sqlite3_file *base, int flags) {
  struct vault_file *file = (struct vault_file *)base;
  if (fdatasync(file->descriptor) != 0) return SQLITE_IOERR_FSYNC;
  if (file->needs_directory_sync && fsync(file->directory) != 0) return SQLITE_IOERR_DIR_FSYNC;
  file->needs_directory_sync = false;
  file->has_unsynced_writes = false;
  file->pending_bytes = 0;
  coffer_stop_if_exiting();
  return SQLITE_OK;
}

static int file_size(sqlite3_file *base, sqlite3_int64 *size) {
  struct stat status;
  if (fstat(((struct vault_file *)base)->descriptor, &status) != 0) return SQLITE_IOERR_FSTAT;
  *size = status.st_size;
  return SQLITE_OK;
}

static int file_control(sqlite3_file *base, int operation, void *argument) {
  if (operation != SQLITE_FCNTL_HAS_MOVED) return SQLITE_NOTFOUND;
  struct vault_file *file = (struct vault_file *)base;
  // Once a file's times have been asked for, Linux gives its next write a new one, which slows the sync by a third.
  struct statx named;
  *(int *)argument = statx(file->directory, file->name, AT_SYMLINK_NOFOLLOW, STATX_INO, &named) != 0 ||
                     makedev(named.stx_dev_major, named.stx_dev_minor) != file->device || named.stx_ino != file->inode;
  return SQLITE_OK;
}

// Both as in SQLite's own file system. With other answers it would pad the log after each commit.
static int file_sector_size(sqlite3_file *base) { return 4096; }
static int file_characteristics(sqlite3_file *base) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }

static const sqlite3_io_methods file_methods = {
    .iVersion = 2,
    .xClose = file_close,
    .xRead = file_read,
    .xWrite = file_write,
    .xTruncate = file_truncate,
    .xSync = file_sync,
    .xFileSize = file_size,
    .xLock = vault_file_lock,
    .xUnlock = vault_file_unlock,
    .xCheckReservedLock = vault_file_is_reserved,
    .xFileControl = file_control,
    .xSectorSize = file_sector_size,
    .xDeviceCharacteristics = file_characteristics,
    .xShmMap = vault_file_map_index,
    .xShmLock = vault_file_lock_index,
    .xShmBarrier = vault_file_fence_index,
    .xShmUnmap = vault_file_unmap_index,
};

// MARK: Names

static int vfs_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *base, int flags, int *granted) {
  struct vault_file *file = (struct vault_file *)base;
  base->pMethods = NULL;
  // A vault has none. A journal that was planted in one can name any file as its own, for SQLite to delete.
  if (flags & SQLITE_OPEN_SUPER_JOURNAL) return SQLITE_CANTOPEN;
  int directory;
  const char *name = entry_name(path, &directory);
  if (name == NULL) return system_vfs->xOpen(system_vfs, path, base, flags, granted);

  bool is_database = flags & SQLITE_OPEN_MAIN_DB;
  int access = flags & SQLITE_OPEN_READWRITE ? O_RDWR : O_RDONLY;
  int descriptor = coffer_open_entry(directory, name, access | (flags & SQLITE_OPEN_CREATE ? O_CREAT : 0));
  if (descriptor < 0) return SQLITE_CANTOPEN;
  struct stat status;
  if (fstat(descriptor, &status) != 0) {
    close(descriptor);
    return SQLITE_IOERR_FSTAT;
  }
  *file = (struct vault_file){
      .descriptor = descriptor,
      .directory = directory,
      .name = name,
      .device = status.st_dev,
      .inode = status.st_ino,
      .needs_directory_sync = !is_database && (flags & SQLITE_OPEN_CREATE),
      .owner = flags & SQLITE_OPEN_WAL ? (struct vault_file *)sqlite3_database_file_object(path) : NULL,
      .sees_only_published = is_database && sqlite3_uri_boolean(path, "published", false),
  };
  // A file that is only read is pinned, and must not prolong the lock that keeps other processes out, nor
  // the index of a log that they go on writing.
  if (is_database && !vault_file_join_database(file, access == O_RDWR)) {
    close(descriptor);
    return SQLITE_NOMEM;
  }
  struct coffer_cache_link *link = coffer_link_in_use();
  if (is_database && access == O_RDWR && link != NULL && link->changes == NULL && link->cache == NULL) {
    link->changes = &file->database->changes;
    file->link = link;
  }
  base->pMethods = &file_methods;
  if (granted != NULL) *granted = flags;
  return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *path, int must_sync) {
  int directory;
  const char *name = entry_name(path, &directory);
  if (name == NULL) return system_vfs->xDelete(system_vfs, path, must_sync);
  if (unlinkat(directory, name, 0) != 0) return errno == ENOENT ? SQLITE_IOERR_DELETE_NOENT : SQLITE_IOERR_DELETE;
  return (must_sync & 1) && fsync(directory) != 0 ? SQLITE_IOERR_DIR_FSYNC : SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *path, int question, int *answer) {
  int directory;
  const char *name = entry_name(path, &directory);
  if (name == NULL) return system_vfs->xAccess(system_vfs, path, question, answer);
  struct stat status;
  *answer = fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
  // A log that cannot be examined must not pass for one that is absent.
  if (!*answer) return errno == ENOENT ? SQLITE_OK : SQLITE_IOERR_ACCESS;
  // To SQLite, an empty file does not exist.
  *answer = !S_ISREG(status.st_mode) || status.st_size > 0;
  return SQLITE_OK;
}

static int vfs_full_path(sqlite3_vfs *vfs, const char *path, int room, char *full) {
  int directory;
  if (entry_name(path, &directory) == NULL) return system_vfs->xFullPathname(system_vfs, path, room, full);
  return snprintf(full, (size_t)room, "%s", path) < room ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void) {
  static sqlite3_vfs vfs;
  if ((system_vfs = sqlite3_vfs_find("unix-excl")) == NULL) return;
  vfs = *system_vfs;
  vfs.zName = "coffer";
  if (vfs.szOsFile < (int)sizeof(struct vault_file)) vfs.szOsFile = sizeof(struct vault_file);
  vfs.xOpen = vfs_open;
  vfs.xDelete = vfs_delete;
  vfs.xAccess = vfs_access;
  vfs.xFullPathname = vfs_full_path;
  sqlite3_vfs_register(&vfs, false);
}

const char *coffer_vfs(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_vfs);
  return "coffer";
}

struct vault_file *vault_file_of(sqlite3 *connection, const char *schema) {
  sqlite3_file *file = NULL;
  sqlite3_file_control(connection, schema, SQLITE_FCNTL_FILE_POINTER, &file);
  return file != NULL && file->pMethods == &file_methods ? (struct vault_file *)file : NULL;
}

bool coffer_files_have_moved(void *connection, const char *schema) {
  const int pointers[] = {SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER};
  for (int index = 0; index < 2; index++) {
    sqlite3_file *file = NULL;
    int has_moved = false;
    sqlite3_file_control(connection, schema, pointers[index], &file);
    if (file != NULL && file->pMethods == &file_methods) file_control(file, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved) return true;
  }
  return false;
}
