// Locks between the connections of this process, one lock against every other program, and the log's index.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "vfs.h"

// The bytes on which every SQLite program takes its locks, by the file format.
enum { lock_bytes_start = 0x40000000, lock_bytes_length = 512 };

struct database {
  dev_t device;
  ino_t inode;
  bool is_shared;
  /// `databases_mutex` guards these two.
  struct database *next;
  int files;

  /// Guards the rest.
  pthread_mutex_t mutex;
  /// The descriptor of the first file that read, or -1. It has the lock against other programs, and so
  /// stays open until the last file closes.
  int claim;
  int readers;
  /// The file that has more than a shared lock.
  struct vault_file *writer;

  int index_users;
  int region_count;
  void **regions;
  /// For each lock of the index: how many files share it, or -1 if one has it to itself.
  int slots[SQLITE_SHM_NLOCK];
};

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
    database->next = databases;
    databases = database;
  }
  if (database != NULL) database->files++;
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

  pthread_mutex_lock(&databases_mutex);
  if (--database->files == 0) {
    struct database **link = &databases;
    while (*link != database) link = &(*link)->next;
    *link = database->next;
    if (database->claim >= 0) {
      // Closing is not enough: a child process shares the lock until it runs another program.
      set_claim(database->claim, F_UNLCK);
      close(database->claim);
    }
    pthread_mutex_destroy(&database->mutex);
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

// MARK: The log's index

static bool grow_index(struct database *database, int count, int size) {
  if (count <= database->region_count) return true;
  void **regions = realloc(database->regions, (size_t)count * sizeof *regions);
  if (regions == NULL) return false;
  database->regions = regions;
  for (; database->region_count < count; database->region_count++) {
    if ((regions[database->region_count] = calloc(1, (size_t)size)) == NULL) return false;
  }
  return true;
}

int vault_file_map_index(sqlite3_file *base, int region, int size, int extend, void volatile **start) {
  struct vault_file *file = (struct vault_file *)base;
  struct database *database = file->database;
  pthread_mutex_lock(&database->mutex);
  if (!file->has_index) database->index_users++;
  file->has_index = true;
  *start = grow_index(database, region + 1, size) ? database->regions[region] : NULL;
  pthread_mutex_unlock(&database->mutex);
  return *start != NULL ? SQLITE_OK : SQLITE_IOERR_NOMEM;
}

static void release_slots(struct vault_file *file, unsigned mask) {
  for (int slot = 0; slot < SQLITE_SHM_NLOCK; slot++) {
    if (file->shared_slots & mask & 1u << slot) file->database->slots[slot]--;
    if (file->exclusive_slots & mask & 1u << slot) file->database->slots[slot] = 0;
  }
  file->shared_slots &= ~mask;
  file->exclusive_slots &= ~mask;
}

// All of them or none. SQLite never goes straight from a shared lock to an exclusive one.
static int take_slots(struct vault_file *file, unsigned mask, bool is_exclusive) {
  int *slots = file->database->slots;
  unsigned *held = is_exclusive ? &file->exclusive_slots : &file->shared_slots;
  unsigned wanted = mask & ~*held;
  for (int slot = 0; slot < SQLITE_SHM_NLOCK; slot++) {
    if ((wanted & 1u << slot) && (is_exclusive ? slots[slot] != 0 : slots[slot] < 0)) return SQLITE_BUSY;
  }
  for (int slot = 0; slot < SQLITE_SHM_NLOCK; slot++) {
    if (wanted & 1u << slot) slots[slot] = is_exclusive ? -1 : slots[slot] + 1;
  }
  *held |= wanted;
  return SQLITE_OK;
}

int vault_file_lock_index(sqlite3_file *base, int first, int count, int flags) {
  struct vault_file *file = (struct vault_file *)base;
  unsigned mask = ((1u << count) - 1) << first;
  int status = SQLITE_OK;
  pthread_mutex_lock(&file->database->mutex);
  if (flags & SQLITE_SHM_UNLOCK) {
    release_slots(file, mask);
  } else {
    status = take_slots(file, mask, flags & SQLITE_SHM_EXCLUSIVE);
  }
  pthread_mutex_unlock(&file->database->mutex);
  return status;
}

void vault_file_fence_index(sqlite3_file *base) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

int vault_file_unmap_index(sqlite3_file *base, int remove) {
  struct vault_file *file = (struct vault_file *)base;
  struct database *database = file->database;
  pthread_mutex_lock(&database->mutex);
  release_slots(file, ~0u);
  if (file->has_index && --database->index_users == 0) {
    while (database->region_count > 0) free(database->regions[--database->region_count]);
    free(database->regions);
    database->regions = NULL;
  }
  file->has_index = false;
  pthread_mutex_unlock(&database->mutex);
  return SQLITE_OK;
}
