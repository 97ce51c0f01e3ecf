#include "log_checksums.h"

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

// The layouts are documented as part of the WAL format. Their numbers are big-endian.
struct log_header {
  uint32_t magic, version, page_size, checkpoint_count, salt[2], checksum[2];
};

struct frame {
  uint32_t page_number, page_count, salt[2], checksum[2];
  uint32_t page[];
};

enum { checksum_size = 8 };

void log_checksums_note_write(struct blank_frames *blanks, const unsigned char *bytes, int count, int64_t offset) {
  static const unsigned char blank[sizeof(struct frame) - offsetof(struct frame, salt)];
  if (count != sizeof(struct frame) || memcmp(bytes + offsetof(struct frame, salt), blank, sizeof blank) != 0) return;
  if (blanks->lowest == 0 || offset < blanks->lowest) blanks->lowest = offset;
  blanks->latest = offset;
}

static void add_words(uint32_t *sum, const uint32_t *words, size_t count, bool is_big_endian) {
  for (size_t index = 0; index < count; index++) {
    sum[index % 2] += (is_big_endian ? be32toh(words[index]) : le32toh(words[index])) + sum[1 - index % 2];
  }
}

/// From the frame at `first` to that at `last`.
static int fill_in(sqlite3_file *log, int64_t first, int64_t last) {
  struct log_header header;
  int status = log->pMethods->xRead(log, &header, sizeof header, 0);
  if (status != SQLITE_OK) return status;
  const bool is_big_endian = be32toh(header.magic) & 1;
  const int page_size = (int)be32toh(header.page_size), frame_size = (int)sizeof(struct frame) + page_size;
  struct frame *frame = malloc((size_t)frame_size);
  if (frame == NULL) return SQLITE_IOERR_NOMEM;

  // Each checksum follows from the one before.
  memcpy(frame->checksum, header.checksum, checksum_size);
  if (first > (int64_t)sizeof header) status = log->pMethods->xRead(log, frame, sizeof *frame, first - frame_size);
  uint32_t sum[2] = {be32toh(frame->checksum[0]), be32toh(frame->checksum[1])};
  for (int64_t offset = first; status == SQLITE_OK && offset <= last; offset += frame_size) {
    if ((status = log->pMethods->xRead(log, frame, frame_size, offset)) != SQLITE_OK) break;
    add_words(sum, (const uint32_t[]){frame->page_number, frame->page_count}, 2, is_big_endian);
    add_words(sum, frame->page, (size_t)page_size / 4, is_big_endian);
    memcpy(frame->salt, header.salt, sizeof frame->salt);
    memcpy(frame->checksum, (const uint32_t[]){htobe32(sum[0]), htobe32(sum[1])}, checksum_size);
    status = log->pMethods->xWrite(log, frame, sizeof *frame, offset);
  }
  free(frame);
  return status;
}

int log_checksums_prepare_read(struct blank_frames *blanks, sqlite3_file *log, int count, sqlite3_int64 *offset) {
  if (count != checksum_size || blanks->lowest == 0) return SQLITE_OK;
  const int64_t place = offsetof(struct frame, checksum), asked = *offset - place;
  if (asked < blanks->lowest) return SQLITE_OK;
  // The frame that ends the commit was written last. Those behind it have been undone.
  const int64_t last = asked < blanks->latest ? asked : blanks->latest;
  *offset = last + place;
  return fill_in(log, blanks->lowest, last);
}
