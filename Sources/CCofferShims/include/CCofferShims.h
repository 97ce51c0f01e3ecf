// The few things that Swift cannot express: variadic calls, work before main, and the raw stack.
#ifndef COFFER_SHIMS_H
#define COFFER_SHIMS_H

#include <stdbool.h>
#include <stddef.h>

/// Whether SQLite wipes each allocation as it frees it. False if SQLite had already started when
/// this library was loaded.
bool coffer_allocator_is_installed(void);

/// A number of bytes that page caches share. It must outlive them.
struct coffer_budget;
struct coffer_budget *coffer_budget_new(size_t limit);
void coffer_budget_free(struct coffer_budget *budget);
size_t coffer_budget_used(struct coffer_budget *budget);

/// The files that the calling thread opens from now on draw on `budget`; with NULL, on none.
/// Their caches set `*has_missed` each time that they lack a page.
void coffer_budget_use(struct coffer_budget *budget, bool *has_missed);

/// Calls `sqlite3_db_config` for an option that is on or off.
int coffer_db_config(void *connection, int option, bool on);

/// Reads the salt (8 bytes) and the number of committed frames of a database's write-ahead log
/// from its index in memory. Returns an SQLite status.
int coffer_log_mark(void *connection, const char *schema, unsigned char *salt, unsigned *frames);

/// Zeroes the unused part of the calling thread's stack, where finished calls leave their data.
void coffer_wipe_stack(void);

/// Whether the process may dump core, and be traced by its user's other processes.
bool coffer_is_dumpable(void);
bool coffer_make_undumpable(void);

/// Accepts a connection whose descriptor no child process inherits.
int coffer_accept(int listener);

/// A pointer-sized slot that belongs to the calling thread.
void *coffer_thread_slot(void);
void coffer_set_thread_slot(void *value);

#endif
