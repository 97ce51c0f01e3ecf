// What the connections of this process to one database share.
#ifndef COFFER_VFS_DATABASE_H
#define COFFER_VFS_DATABASE_H

#include <pthread.h>

#include "page_changes.h"
#include "vfs.h"

struct database {
  dev_t device;
  ino_t inode;
  bool is_shared;
  struct coffer_changes changes;

  /// The mutex of the list of databases guards these two.
  struct database *next;
  int users;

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
  /// The first region as readers see it. log_views.h says why.
  void *published_region;
  /// The places in `changes` before which every committed page is in that view of the index.
  uint64_t live_position, published_position;
  /// For each lock of the index: how many files share it, or -1 if one has it to itself.
  int slots[SQLITE_SHM_NLOCK];
};

/// Keeps a database that is in use from going with its last file.
void database_retain(struct database *database);
void database_release(struct database *database);

#endif
