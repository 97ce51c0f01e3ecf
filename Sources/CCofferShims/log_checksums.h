// Gives a log's frames the checksums that SQLite before 3.50.2 can forget.
//
// Once a transaction has written over one of its own frames, SQLite leaves each new frame's salt and checksum blank. At
// the commit it fills them in, from the first frame that was written over. If a savepoint or a statement is undone in
// between, the log is continued from an earlier place, and the frames from there to that first one stay blank. The
// commit is acknowledged, and the next reading of the log ends before it: it is lost, with every later one.
//
// SQLite begins the filling in by reading the checksum of the frame before, alone, which it does at no other time.
#ifndef COFFER_LOG_CHECKSUMS_H
#define COFFER_LOG_CHECKSUMS_H

#include <stdint.h>

#include "../CSQLCipher/shim.h"

/// The offsets of the lowest frame that the running transaction has written blank, and of the one that it wrote last.
/// Both are 0 if there are none.
struct blank_frames {
  int64_t lowest, latest;
};

/// Call before each write to the log.
void log_checksums_note_write(struct blank_frames *blanks, const unsigned char *bytes, int count, int64_t offset);

/// Call before each read of the log. If that is for such a checksum, fills in the frames that SQLite will pass over, and
/// moves `offset` back to the commit's last frame if it lies beyond. Returns SQLite's status.
int log_checksums_prepare_read(struct blank_frames *blanks, sqlite3_file *log, int count, sqlite3_int64 *offset);

#endif
