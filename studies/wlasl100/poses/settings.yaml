# Sized for 15 minutes on one core. ASL Citizen's network has width 64, 128 frames and 75 epochs.
evaluate:
  models: [stgcn]
  model: &network
    width: 24
    frames: 8
    sampling: even
    skip_rest: true
    relative_hands: true
    learning_rate: 0.003
    steps: 1800
    seeds: [25]

slices:
  join: [data/features.parquet, data/signers.csv]
  by: [contributor, length_z, right_speed_z]
  features: [duration, length_z, brisque, right_speed, left_speed, hands_found]

# `steps` ends every fit, so no mitigation trains for longer than another.
mitigate:
  join: [data/features.parquet, data/signers.csv]
  by: contributor
  group: occasional
  keep_split: true
  model: {<<: *network, frames: 4, steps: 400, seeds: [25, 37, 49]}
