#!/bin/bash
# Makes the vaults that FirstReleaseTests opens. The argument is the absolute path of release 1.0's `coffer`.
set -euo pipefail
coffer=$1
cd "$(dirname "$0")"
# A keybag records where its device key was, so that is kept out of the checkout.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export CREDENTIALS_DIRECTORY=$scratch COFFER_PASSPHRASE_FILE=$scratch/passphrase
echo "fixture walrus tundra 58 kettle" > "$scratch/passphrase"
head -c 32 /dev/urandom > "$scratch/coffer.device-key"

for name in flyway mixed; do
  export COFFER_VAULT=$name/vault COFFER_SCHEMAS=$name/Schemas
  rm -rf "$name/vault"
  cp "$scratch/coffer.device-key" "$name"
  "$coffer" init --kdf-cost test
  "$coffer" migrate --default-class consumer-grade
done

echo '{"q1": "daily"}' | "$coffer" record put surveys a --subject people:1
{ printf '[%.0s' {1..201}; printf ']%.0s' {1..201}; } | "$coffer" record put deep a
