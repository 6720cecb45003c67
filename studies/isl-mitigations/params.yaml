# ST-GCN under each mitigation, on the poses of eight words of Indian Sign Language by 26 signers.
# The dataset has no demographics, so the two groups are artificial. See README.md.
dataset: isl-mitigations
raw: data/raw

ingest: {pattern: "videos/{label}/{}_{signer_id}_{take}.mp4"}
link: {rule: "phash:0"}

splits:
  signer: {by: [signer_id], folds: 2, seed: 0}

augment: {copies: 0}
check: {}

# Sized for a few minutes on one core: an eighth of the paper's width, and a short, fast schedule.
# `steps` ends every fit, so no mitigation trains for longer than another.
evaluate:
  models: [stgcn]
  model: &small
    {width: 8, frames: 8, sampling: even, steps: 100, learning_rate: 0.01, seeds: [25, 37, 49]}

analyses:
  mitigations:
    mitigation: {artificial: true, seed: 0, folds: 2, model: *small}

demo: {}
prepare: {}
others: {}
trace: {}
curate: false
tables: {}
