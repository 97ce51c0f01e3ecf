// The SQLite file system through which a vault's files are used. It differs from `unix-excl` in four ways:
//
// - A file is opened relative to the directory that the vault opened, and never through a link.
// - Other programs are kept out by an open file description lock. A POSIX lock would be dropped as soon as
//   any code in the process closed any descriptor of the file, and the next SQLite program to look at the
//   file would then remove its log.
// - Once the process begins to exit, it stops each thread that uses it. exit.c says why.
// - It completes a commit that SQLite would leave unreadable. log_checksums.h says when.
//
// Only the process with the lease writes the files, so SQLite's own locks and the log's index are in memory.
#ifndef COFFER_VFS_H
#define COFFER_VFS_H

#include <stdbool.h>
#include <sys/types.h>

#include "../CSQLCipher/shim.h"
#include "CCofferShims.h"
#include "log_checksums.h"

/// What the connections of this process to one database share.
struct database;

struct vault_file {
  sqlite3_file base;
  int descriptor;
  /// The caller keeps the directory open, and SQLite the name, until the file is closed.
  int directory;
  const char *name;
  dev_t device;
  ino_t inode;
  /// Set for a log or a journal, whose name may be new, until its first sync.
  bool needs_directory_sync;
  /// The bytes written to a database since its last sync or `coffer_write_out`.
  int pending_bytes;
  bool has_unsynced_writes;

  /// For a log, its database's file.
  struct vault_file *owner;
  /// Set from a write to its log until it lets go of the index's write lock.
  bool has_written_log;
  /// Those that it has written in that time.
  struct blank_frames blanks;
  /// Whether it has the published view of the log's index, by the parameter `published` in its name.
  bool sees_only_published;
  /// The way to its cache, if that can outlive a commit.
  struct coffer_cache_link *link;

  /// NULL for a log or a journal. Its mutex guards the fields after this one.
  struct database *database;
  int lock_level;
  bool has_index;
  /// A bit for each lock of the log's index.
  unsigned shared_slots, exclusive_slots;
};

/// The database of that name on a connection, or NULL if it is not one of this file system's.
struct vault_file *vault_file_of(sqlite3 *connection, const char *schema);

/// A file that is not `is_shared` gets locks and an index of its own, and keeps no other program out.
bool vault_file_join_database(struct vault_file *file, bool is_shared);
void vault_file_close_database(struct vault_file *file);

int vault_file_lock(sqlite3_file *file, int level);
int vault_file_unlock(sqlite3_file *file, int level);
int vault_file_is_reserved(sqlite3_file *file, int *answer);

int vault_file_map_index(sqlite3_file *file, int region, int size, int extend, void volatile **start);
int vault_file_lock_index(sqlite3_file *file, int first, int count, int flags);
void vault_file_fence_index(sqlite3_file *file);
int vault_file_unmap_index(sqlite3_file *file, int remove);

#endif
