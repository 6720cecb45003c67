# Eight emergency words of Indian Sign Language, by 26 signers. See README.md.
dataset: isl-emergency
raw: data/raw

ingest: {pattern: "{label}/{}_{signer_id}_{take}.mp4"}

# Bukva's filters, relaxed to this copy: 256 pixels, 5 frames a second, two takes of each word.
curate: {min_side: 256, min_frames: 8, min_fps: 5, one_per_signer: false, fps: null}
link: {rule: align}

splits:
  random: {by: [], leaky: true, folds: 5, seed: 0}
  signer: {by: [signer_id], folds: 5, seed: 0}

augment: {copies: 0}
check: {}

# Every setting is the model's default. The first two see only the middle frame.
evaluate:
  models: [knn, hog-svm, frozen]

analyses:
  capacity: {ablation: {models: [frozen], draws: 5}}

# A short fine-tuning on one fold, which is no stage:
# datakit evaluate manifests/isl-emergency/splits/signer --params params.yaml:custom.tsm
custom:
  tsm:
    models: [tsm]
    max_folds: 1
    model: {frame_size: 80, epochs: 8, batch_size: 16, sampling: even}

demo: {}
prepare: {}
others: {}
tables: {}
trace: {}
