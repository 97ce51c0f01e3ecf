// The log's index, in memory. Its locks also show when a snapshot is taken and when a write ends.
#include <stdlib.h>
#include <string.h>

#include "log_views.h"
#include "vfs_database.h"

// MARK: Memory

static bool grow_index(struct database *database, int count) {
  if (count <= database->region_count) return true;
  if (database->published_region == NULL) database->published_region = calloc(1, index_region_size);
  if (database->published_region == NULL) return false;
  void **regions = realloc(database->regions, (size_t)count * sizeof *regions);
  if (regions == NULL) return false;
  database->regions = regions;
  for (; database->region_count < count; database->region_count++) {
    if ((regions[database->region_count] = calloc(1, index_region_size)) == NULL) return false;
  }
  return true;
}

static void leave_index(struct database *database) {
  if (--database->index_users > 0) return;
  while (database->region_count > 0) free(database->regions[--database->region_count]);
  free(database->regions);
  free(database->published_region);
  database->regions = NULL;
  database->published_region = NULL;
}

int vault_file_map_index(sqlite3_file *base, int region, int size, int extend, void volatile **start) {
  struct vault_file *file = (struct vault_file *)base;
  struct database *database = file->database;
  *start = NULL;
  if (size != index_region_size) return SQLITE_IOERR_SHMSIZE;
  pthread_mutex_lock(&database->mutex);
  if (!file->has_index) database->index_users++;
  file->has_index = true;
  if (grow_index(database, region + 1)) {
    *start = region == 0 && file->sees_only_published ? database->published_region : database->regions[region];
  }
  pthread_mutex_unlock(&database->mutex);
  return *start != NULL ? SQLITE_OK : SQLITE_IOERR_NOMEM;
}

void vault_file_fence_index(sqlite3_file *base) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// MARK: Locks

/// SQLite checks next that the header is still the one that it read, and otherwise starts again.
static void did_take_snapshot(struct vault_file *file) {
  // A writer changes its read lock as it restarts the log.
  if (file->link == NULL || file->exclusive_slots != 0) return;
  struct database *database = file->database;
  file->link->snapshot = file->sees_only_published ? database->published_position : database->live_position;
  file->link->is_beginning = true;
}

static void will_release_exclusive(struct vault_file *file, unsigned slots) {
  struct database *database = file->database;
  if (slots & 1u << recovery_slot) {
    coffer_changes_note_doubt(&database->changes);
    database->published_position = database->live_position = coffer_changes_end(&database->changes);
  }
  if (slots & 1u << write_slot && file->has_written_log) {
    database->live_position = coffer_changes_end(&database->changes);
    // SQLite keeps a writer's own cache right, through a commit or a rollback.
    if (file->link != NULL) file->link->cursor = database->live_position;
    file->has_written_log = false;
    file->blanks = (struct blank_frames){0};
  }
  if (database->region_count == 0) return;
  log_views_carry_over(slots, !file->sees_only_published, database->regions[0], database->published_region);
}

static void release_slots(struct vault_file *file, unsigned mask) {
  if (file->link != NULL) file->link->is_beginning = false;
  if (file->exclusive_slots & mask) will_release_exclusive(file, file->exclusive_slots & mask);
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

// SQLite counts the frames of a partial checkpoint as copied, and leaves their sync to a later one. That would be
// in the writer's turn; and if it failed, they would never be copied again.
static void finish_checkpoint(struct vault_file *file) {
  if (!file->has_unsynced_writes || file->base.pMethods->xSync(&file->base, SQLITE_SYNC_NORMAL) == SQLITE_OK) return;
  pthread_mutex_lock(&file->database->mutex);
  log_views_forget_copying(file->database->regions[0], file->database->published_region);
  pthread_mutex_unlock(&file->database->mutex);
}

int vault_file_lock_index(sqlite3_file *base, int first, int count, int flags) {
  struct vault_file *file = (struct vault_file *)base;
  unsigned mask = ((1u << count) - 1) << first;
  int status = SQLITE_OK;
  if (flags & SQLITE_SHM_UNLOCK && file->exclusive_slots & mask & 1u << first_read_slot) finish_checkpoint(file);
  pthread_mutex_lock(&file->database->mutex);
  if (flags & SQLITE_SHM_UNLOCK) {
    release_slots(file, mask);
  } else {
    status = take_slots(file, mask, flags & SQLITE_SHM_EXCLUSIVE);
    if (status == SQLITE_OK && flags & SQLITE_SHM_SHARED && first >= first_read_slot) did_take_snapshot(file);
  }
  pthread_mutex_unlock(&file->database->mutex);
  return status;
}

int vault_file_unmap_index(sqlite3_file *base, int remove) {
  struct vault_file *file = (struct vault_file *)base;
  struct database *database = file->database;
  pthread_mutex_lock(&database->mutex);
  release_slots(file, ~0u);
  if (file->has_index) leave_index(database);
  file->has_index = false;
  pthread_mutex_unlock(&database->mutex);
  return SQLITE_OK;
}

// MARK: What a connection may ask

// SQLite has no call for these short of a checkpoint.
enum { frames_offset = 16, salt_offset = 32, copied_offset = 96, index_version = 3007000 };

/// The live view, or NULL if the file has not been read through a log.
static const unsigned char *live_header(struct vault_file *file) {
  if (file == NULL || !file->has_index) return NULL;
  pthread_mutex_lock(&file->database->mutex);
  const void *region = file->database->region_count > 0 ? file->database->regions[0] : NULL;
  pthread_mutex_unlock(&file->database->mutex);
  return region != NULL && *(const volatile unsigned *)region == index_version ? region : NULL;
}

bool coffer_log_mark(void *connection, const char *schema, unsigned char *salt, unsigned *frames) {
  const unsigned char *header = live_header(vault_file_of(connection, schema));
  if (header == NULL) return false;
  memcpy(frames, header + frames_offset, 4);
  memcpy(salt, header + salt_offset, 8);
  return true;
}

bool coffer_log_length(void *connection, const char *schema, unsigned *frames, unsigned *copied) {
  const unsigned char *header = live_header(vault_file_of(connection, schema));
  if (header == NULL) return false;
  // A writer that restarts the log zeroes these in the other order, so a log that is wholly copied always looks so.
  *copied = __atomic_load_n((const unsigned *)(header + copied_offset), __ATOMIC_SEQ_CST);
  *frames = __atomic_load_n((const unsigned *)(header + frames_offset), __ATOMIC_SEQ_CST);
  return true;
}

struct coffer_commit coffer_commit_capture(void *connection, const char *schema) {
  struct vault_file *file = vault_file_of(connection, schema);
  const unsigned char *header = live_header(file);
  if (header == NULL) return (struct coffer_commit){0};
  struct coffer_commit commit = {.database = file->database};
  _Static_assert(sizeof commit.header == index_header_words * 4, "");
  // A new index would be made from the log, and show the commit at once.
  database_retain(file->database);
  pthread_mutex_lock(&file->database->mutex);
  file->database->index_users++;
  memcpy(commit.header, header, sizeof commit.header);
  commit.position = file->database->live_position;
  pthread_mutex_unlock(&file->database->mutex);
  return commit;
}

void coffer_commit_publish(const struct coffer_commit *commit) {
  struct database *database = commit->database;
  if (database == NULL) return;
  pthread_mutex_lock(&database->mutex);
  log_views_publish(commit->header, database->regions[0], database->published_region);
  database->published_position = commit->position;
  pthread_mutex_unlock(&database->mutex);
}

void coffer_commit_release(struct coffer_commit *commit) {
  struct database *database = commit->database;
  if (database == NULL) return;
  commit->database = NULL;
  pthread_mutex_lock(&database->mutex);
  leave_index(database);
  pthread_mutex_unlock(&database->mutex);
  database_release(database);
}
