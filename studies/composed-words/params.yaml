# Fingerspelled words that are composed from photographs of single letters. See README.md.
dataset: composed-words
raw: data/raw

ingest: {}
link: {}

splits:
  random: {by: [], leaky: true, ratios: {train: 0.67, test: 0.33}, seed: 0}
  word: {by: [word_list], ratios: {train: 0.67, test: 0.33}, seed: 0}
  signer: {by: [signer_id], folds: 3, seed: 0}
  # Unseen signers and unseen words. compose.py names the parts, and leaves mixed recordings out.
  unseen: {by: [signer_id, word_list], adopt: true}

augment: {copies: 0}
check: {}

evaluate:
  models: [ctc, framewise, tagger]
  save_models: true

analyses: {}
releases: {}
demo: {}
prepare: {}
others: {}
trace: {}
curate: false
tables: {}
