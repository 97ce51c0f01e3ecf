// Two views of a log's index, so that readers see a commit only once Coffer says so, and never wait for its sync.
//
// A snapshot is whatever the index's header says as the read begins. Writers and checkpoints use the index itself,
// the live view. Readers have a copy of its first region, the published view, whose header stays at the last commit
// that is on disk in every file. Later regions have no header, and are shared.
//
// The first region also has the read marks and the count of copied frames, which both views need. By the WAL format
// each of those changes only under one of the index's exclusive locks, so it is carried over before that is released.
// The count may lag behind in the published view, which only makes readers use the log for longer.
//
// The caller's part: no checkpoint may copy a commit that is not published.
#ifndef COFFER_LOG_VIEWS_H
#define COFFER_LOG_VIEWS_H

#include <stdbool.h>
#include <stdint.h>

enum { index_region_size = 32768, index_header_words = 12 };

/// The locks of the index.
enum { write_slot = 0, recovery_slot = 2, first_read_slot = 3, read_slot_count = 5 };

/// Before a connection releases the exclusive locks in `slots`.
void log_views_carry_over(unsigned slots, bool is_live, void *live, void *published);

/// Has the next checkpoint copy the whole log. The caller has the first read lock to itself.
void log_views_forget_copying(void *live, void *published);

/// `header` is what the live view had after some commit since the log last began.
void log_views_publish(const uint32_t *header, const void *live, void *published);

#endif
