// Stands between a process and the C library's file operations, and makes one of them go wrong.
#ifndef COFFER_FAULTS_H
#define COFFER_FAULTS_H

#include <stdbool.h>

typedef enum {
  /// The process is killed. What it wrote stays.
  FAULT_KILL,
  /// The process is killed, and what it had not synced is lost.
  FAULT_POWER_CUT,
  /// Likewise, but each file's unsynced writes are lost or kept by chance.
  FAULT_UNEVEN_POWER_CUT,
  /// The operation fails with ENOSPC, and so does every later one that needs space.
  FAULT_DISK_FULL,
  /// The operation fails with EIO. Later ones work.
  FAULT_IO_ERROR,
} fault_kind;

/// Starts to follow operations on paths under `directory`.
void faults_watch(const char *directory, fault_kind kind);

/// Makes the `number`th operation from now the faulty one, counting from 1.
void faults_arm(long number);

bool faults_have_happened(void);

/// Ends a fault that lasts.
void faults_mend(void);

/// Has the process stay for a moment after its exit handlers have run.
void faults_linger_at_exit(void);

/// Makes an operation, such as "sync", do nothing on files whose path ends in `suffix`.
/// With this a test shows that it notices when a safeguard is missing.
void faults_sabotage(const char *operation, const char *suffix);

#endif
