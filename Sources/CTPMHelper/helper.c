// The helper process: one request in, one answer out.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>
#include <unistd.h>

#include "chip.h"

const char *const coffer_tpm_helper_name = "coffer-tpm-helper";

enum { most_fields = 6, most_tries = 200, longest_life_seconds = 600 };

static bool (*const operations[])(chip *, const field *) = {
    [coffer_tpm_status] = chip_status,   [coffer_tpm_seal] = chip_seal,         [coffer_tpm_unseal] = chip_unseal,
    [coffer_tpm_define] = chip_define,   [coffer_tpm_destroy] = chip_destroy,   [coffer_tpm_make_key] = chip_make_key,
    [coffer_tpm_sign] = chip_sign,
};

/// Those that are not given are empty.
static bool split(const uint8_t *bytes, size_t count, field *fields) {
  for (int index = 0; index < most_fields; index++) {
    fields[index] = (field){bytes, 0};
    if (count < 2) continue;
    fields[index] = (field){bytes + 2, (size_t)bytes[0] << 8 | bytes[1]};
    if (fields[index].count > count - 2) return false;
    bytes += 2 + fields[index].count;
    count -= 2 + fields[index].count;
  }
  return count == 0;
}

/// Whether another user of the chip was in the way.
static bool is_passing(TSS2_RC code) {
  switch (chip_reason(code)) {
    case TPM2_RC_OBJECT_MEMORY:
    case TPM2_RC_SESSION_MEMORY:
    case TPM2_RC_OBJECT_HANDLES:
    case TPM2_RC_SESSION_HANDLES:
    case TPM2_RC_MEMORY:
    case TPM2_RC_PCR_CHANGED:
    case TPM2_RC_NV_RATE:
    // A cell or the storage key was removed after the request had found it. The next attempt sees that it is gone.
    case TPM2_RC_HANDLE:
      return true;
    default:
      return false;
  }
}

static void attempt(chip *chip, uint8_t operation, const field *fields) {
  *chip = (typeof(*chip)){.owner_authorization = fields[1], .answer_count = 1};
  chip->parent = chip->object = chip->session = chip->policy = ESYS_TR_NONE;
  TSS2_TCTI_CONTEXT *device = NULL;
  if (!chip_check(chip, Tss2_TctiLdr_Initialize(strndup((const char *)fields[0].bytes, fields[0].count), &device))) {
    chip_fail(chip, coffer_tpm_no_device);
    return;
  }
  if (chip_check(chip, Esys_Initialize(&chip->context, device, NULL))) {
    operations[operation](chip, fields + 2);
    chip_end(chip);
    Esys_Finalize(&chip->context);
  }
  Tss2_TctiLdr_Finalize(&device);
}

static int serve(void) {
  static uint8_t request[coffer_tpm_longest_message];
  static chip chip;
  size_t count = 0;
  for (ssize_t got; (got = read(STDIN_FILENO, request + count, sizeof request - count)) > 0;) count += (size_t)got;
  field fields[most_fields];
  if (count == 0 || request[0] >= sizeof operations / sizeof *operations || !split(request + 1, count - 1, fields)) return 2;

  srandom((unsigned)getpid());
  for (int tries = 1;; tries++) {
    attempt(&chip, request[0], fields);
    if (!is_passing(chip.code) || tries == most_tries) break;
    usleep(10000 + random() % 80000);
  }
  if (chip.outcome != coffer_tpm_done) {
    const char *text = Tss2_RC_Decode(chip.code);
    chip.answer_count = 1;
    chip_answer(&chip, text, strlen(text));
  }
  chip.answer[0] = (uint8_t)chip.outcome;
  return write(STDOUT_FILENO, chip.answer, chip.answer_count) == (ssize_t)chip.answer_count ? 0 : 2;
}

// Before the program's own constructors. glibc passes each the arguments of `main`.
__attribute__((constructor(101))) static void take_over(int count, char **arguments) {
  if (count != 1 || strcmp(arguments[0], coffer_tpm_helper_name) != 0) return;
  // A device's name can be a command to run, and a set-user-ID program must not run one for whoever starts it.
  if (getauxval(AT_SECURE)) _exit(2);
  prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  mlockall(MCL_CURRENT | MCL_ONFAULT);
  // If the program that asked has died, the chip is still left tidy.
  signal(SIGPIPE, SIG_IGN);
  alarm(longest_life_seconds);
  setenv("TSS2_LOG", "all+none", 1);
  _exit(serve());
}
