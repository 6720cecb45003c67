# Makes results/poses. `dvc repro` in the study runs this too, because the datasheet depends on results.
stages:
  poses:
    wdir: ..
    cmd:
      - test -e data/mediapipe/bin/python || python -m venv data/mediapipe
      - data/mediapipe/bin/python -c "import mediapipe" ||
        PIP_CONSTRAINT= data/mediapipe/bin/pip install --quiet mediapipe==0.10.21
      - datakit poses manifests/wlasl100/samples.parquet data/keypoints --out data/official.parquet
        --mediapipe data/mediapipe/bin/python --fps 6
      - datakit poses manifests/wlasl100/splits/signer-scene data/keypoints
        --out data/signer-scene.parquet
    deps: [manifests/wlasl100/samples.parquet, manifests/wlasl100/splits/signer-scene/current.json]
    outs:
      # Kept between runs, so that a stopped extraction resumes.
      - data/keypoints: {cache: false, persist: true}
      - data/official.parquet: {cache: false}
      - data/signer-scene.parquet: {cache: false}
  features:
    wdir: ..
    cmd:
      - datakit features data/official.parquet --out data/features.parquet
      - python poses/signers.py
    deps: [data/official.parquet, poses/signers.py]
    outs:
      - data/features.parquet: {cache: false}
      - data/signers.csv: {cache: false}
  evaluate:
    foreach: &splits [official, signer-scene]
    do:
      wdir: ..
      cmd: datakit evaluate data/${item}.parquet --params poses/settings.yaml:evaluate
        --out results/poses/${item}/scores
      params: [poses/settings.yaml: [evaluate]]
      deps: ["data/${item}.parquet"]
      outs:
        - results/poses/${item}/scores: {cache: false}
  slices:
    foreach: *splits
    do:
      wdir: ..
      cmd: datakit slices results/poses/${item}/scores --params poses/settings.yaml:slices
        --out results/poses/${item}/slices
      params: [poses/settings.yaml: [slices]]
      deps: ["results/poses/${item}/scores", data/features.parquet, data/signers.csv]
      outs:
        - results/poses/${item}/slices: {cache: false}
  mitigate:
    foreach: *splits
    do:
      wdir: ..
      cmd: datakit mitigate data/${item}.parquet --params poses/settings.yaml:mitigate
        --out results/poses/${item}/mitigations
      params: [poses/settings.yaml: [mitigate]]
      deps: ["data/${item}.parquet", data/features.parquet, data/signers.csv]
      outs:
        - results/poses/${item}/mitigations: {cache: false}
