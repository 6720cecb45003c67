# Table III and the capacity ablation of the Bukva paper. This study has not been run on Bukva.
# It needs annotations.tsv and trimmed/ in data/raw, and a GPU. See README.md.
dataset: bukva
raw: data/raw

ingest: {preset: bukva}
# The release is curated already.
curate: false
link: {rule: align}

# The authors' split. Freezing stops if a signer is on both sides.
splits:
  published: {by: [signer_id], adopt: true}

# TSM edits its clips as it trains.
augment: {copies: 0}
check: {}

# TSM's defaults are the authors' released recipe. It validates on signers held out of train.
evaluate:
  models:
    - tsm-resnet18
    - tsm-resnet50
    - tsm-mobilenetv2
    - tsm-mobileone-s0
    - tsm-mobileone-s1
    - tsm-mobileone-s2
    - frozen-mobilenetv2

# The paper's third size, all the training clips, is the evaluation above.
analyses:
  capacity:
    ablation:
      models: [tsm-mobilenetv2]
      samples: [1000, 2000]
      groups: [50, 70]
      equal_samples: 1500

demo: {}
prepare: {}
others: {}
tables: {}
trace: {}
