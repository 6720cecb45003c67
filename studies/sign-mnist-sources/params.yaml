# A publisher who augmented first: 1,680 hand crops and five edits of each, split afterwards.
dataset: controlled
raw: data/controlled.zip

prepare:
  controlled:
    raw: data/raw
    size: 28
    augment: {copies: 5, seed: 0}

ingest: {}
link: {rule: align}

splits:
  random: {by: [], leaky: true, ratios: {train: 0.8, test: 0.2}, seed: 25}
  source: {by: [source_id], folds: 5, seed: 25}
  signer: {by: [signer_id], leave_one_out: true}

# The paper's classical models train on these 10,080 images alone.
augment: {copies: 0}
check: {}

evaluate:
  models: [knn, pixel-svm, hog-svm]
  model: {size: 28, c: 0.1}

analyses:
  calibration: {calibrate: {}}

demo: {}
others: {}
trace: {}
curate: false
tables: {}
