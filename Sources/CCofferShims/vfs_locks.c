// Locks between the connections of this process, and one lock against every other program.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "vfs_database.h"

// The bytes on which every SQLite program takes its locks, by the file format.
enum { lock_bytes_start = 0x40000000, lock_bytes_length = 512 };

static pthread_mutex_t databases_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct database *databases;

static int set_claim(int descriptor, short type) {
  struct flock range = {
      .l_type = type, .l_whence = SEEK_SET, .l_start = lock_bytes_start, .l_len = lock_bytes_length};
  return fcntl(descriptor, F_OFD_SETLK, &range);
}

static bool may_share(const struct database *database, const struct vault_file *file) {
  return database->is_shared && database->device == file->device && database->inode == file->inode;
}

bool vault_file_join_database(struct vault_file *file, bool is_shared) {
  pthread_mutex_lock(&databases_mutex);
  struct database *database = is_shared ? databases : NULL;
  while (database != NULL && !may_share(database, file)) database = database->next;
  if (database == NULL && (database = calloc(1, sizeof *database)) != NULL) {
    database->device = file->device;
    database->inode = file->inode;
    database->is_shared = is_shared;
    database->claim = -1;
    pthread_mutex_init(&database->mutex, NULL);
    coffer_changes_init(&database->changes);
    database->next = databases;
    databases = database;
  }
  if (database != NULL) database->users++;
  file->database = database;
  pthread_mutex_unlock(&databases_mutex);
  return database != NULL;
}

void vault_file_close_database(struct vault_file *file) {
  struct database *database = file->database;
  vault_file_unmap_index(&file->base, false);
  vault_file_unlock(&file->base, SQLITE_LOCK_NONE);
  pthread_mutex_lock(&database->mutex);
  bool has_claim = database->claim == file->descriptor;
  pthread_mutex_unlock(&database->mutex);
  if (!has_claim) close(file->descriptor);
  database_release(database);
}

void database_retain(struct database *database) {
  pthread_mutex_lock(&databases_mutex);
  database->users++;
  pthread_mutex_unlock(&databases_mutex);
}

void database_release(struct database *database) {
  pthread_mutex_lock(&databases_mutex);
  if (--database->users == 0) {
    struct database **link = &databases;
    while (*link != database) link = &(*link)->next;
    *link = database->next;
    if (database->claim >= 0) {
      // Closing is not enough: a child process shares the lock until it runs another program.
      set_claim(database->claim, F_UNLCK);
      close(database->claim);
    }
    pthread_mutex_destroy(&database->mutex);
    coffer_changes_destroy(&database->changes);
    free(database);
  }
  pthread_mutex_unlock(&databases_mutex);
}

// MARK: The database's lock

static int claim(struct vault_file *file) {
  if (file->database->claim >= 0 || !file->database->is_shared) return SQLITE_OK;
  if (set_claim(file->descriptor, F_WRLCK) != 0) {
    return errno == EAGAIN || errno == EACCES ? SQLITE_BUSY : SQLITE_IOERR_LOCK;
  }
  file->database->claim = file->descriptor;
  return SQLITE_OK;
}

static int raise_lock(struct vault_file *file, int level) {
  struct database *database = file->database;
  if (file->lock_level >= level) return SQLITE_OK;
  if (level == SQLITE_LOCK_SHARED) {
    if (database->writer != NULL && database->writer->lock_level >= SQLITE_LOCK_PENDING) return SQLITE_BUSY;
    int status = claim(file);
    if (status != SQLITE_OK) return status;
    database->readers++;
  } else {
    if (database->writer != NULL && database->writer != file) return SQLITE_BUSY;
    database->writer = file;
    if (level == SQLITE_LOCK_EXCLUSIVE && database->readers > 1) {
      file->lock_level = SQLITE_LOCK_PENDING;
      return SQLITE_BUSY;
    }
  }
  file->lock_level = level;
  return SQLITE_OK;
}

int vault_file_lock(sqlite3_file *base, int level) {
  struct vault_file *file = (struct vault_file *)base;
  if (file->database == NULL) return SQLITE_OK;
  pthread_mutex_lock(&file->database->mutex);
  int status = raise_lock(file, level);
  pthread_mutex_unlock(&file->database->mutex);
  return status;
}

int vault_file_unlock(sqlite3_file *base, int level) {
  struct vault_file *file = (struct vault_file *)base;
  struct database *database = file->database;
  if (database == NULL) return SQLITE_OK;
  pthread_mutex_lock(&database->mutex);
  if (file->lock_level > level) {
    if (database->writer == file) database->writer = NULL;
    if (level == SQLITE_LOCK_NONE) database->readers--;
    file->lock_level = level;
  }
  pthread_mutex_unlock(&database->mutex);
  return SQLITE_OK;
}

int vault_file_is_reserved(sqlite3_file *base, int *answer) {
  struct database *database = ((struct vault_file *)base)->database;
  *answer = false;
  if (database == NULL) return SQLITE_OK;
  pthread_mutex_lock(&database->mutex);
  *answer = database->writer != NULL;
  pthread_mutex_unlock(&database->mutex);
  return SQLITE_OK;
}
