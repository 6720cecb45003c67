# The Sign Language MNIST paper's experiments. README.md discusses the results.
stages:
  prepare:
    foreach: ${prepare}
    do:
      cmd: datakit stage prepare ${key}
      params: ["prepare.${key}"]
      deps: [data/sources]
      outs: ["data/${key}.zip"]
  ingest:
    foreach:
      controlled: data/controlled.zip
      stronger: data/stronger.zip
      sources: data/sources
      released: data/released
      massey: data/massey
      pugeault: data/pugeault
    do:
      cmd: datakit ingest ${item} --out data/${key}.parquet
      deps: ["${item}"]
      outs: ["data/${key}.parquet"]
  link:
    cmd: datakit link data/controlled.parquet --out data/linked.parquet
    deps: [data/controlled.parquet]
    outs: [data/linked.parquet]
  trace:
    cmd: datakit trace data/released.parquet --sources data/sources.parquet --out data/traced.parquet
    deps: [data/released.parquet, data/sources.parquet]
    outs: [data/traced.parquet]
  calibrate:
    cmd: datakit calibrate data/controlled.parquet --json > results/calibration.json
    deps: [data/controlled.parquet]
    outs:
      - results/calibration.json: {cache: false}
  official:
    foreach: ${custom.official}
    do:
      cmd: >-
        datakit evaluate data/released.parquet --params params.yaml:custom.official.${key}
        --save-models --out results/official-${key}
      params: ["custom.official.${key}"]
      deps: [data/released.parquet]
      outs:
        - results/official-${key}/models
        - results/official-${key}/confusion
        - results/official-${key}/predictions.parquet
        - results/official-${key}/scores.json: {cache: false}
      metrics:
        - results/official-${key}/metrics.json: {cache: false}
  ladder:
    foreach: ${custom.ladder}
    do:
      cmd: >-
        datakit ladder data/${item.data}.parquet --params params.yaml:custom.ladder.${key}.settings
        --out results/${key}
      params: ["custom.ladder.${key}"]
      deps: ["data/${item.data}.parquet"]
      outs:
        - results/${key}/predictions.parquet
        - results/${key}/ladder.json
        - results/${key}/ladder.md: {cache: false}
        - results/${key}/ladder.svg: {cache: false}
      metrics:
        - results/${key}/metrics.json: {cache: false}
  # The frozen split of ../sign-mnist, on the signers who had no part in choosing robust-cnn's recipe.
  robust:
    foreach: {signer-7: fold0, signer-9: fold6, signer-10: fold1}
    do:
      cmd: >-
        datakit evaluate ../sign-mnist/manifests/sign-mnist/splits/signer/v1.0.parquet
        --media data/released --test ${item} --params params.yaml:custom.robust
        --out results/robust-${key}
      params: [custom.robust]
      deps: [data/released]
      metrics:
        - results/robust-${key}/metrics.json: {cache: false}
  gap:
    foreach: ${custom.gap}
    do:
      cmd: >-
        datakit ladder data/${item.data}.parquet --params params.yaml:custom.gap.${key}.settings
        --out results/gap-${key}
      params: ["custom.gap.${key}"]
      deps: ["data/${item.data}.parquet", variants.py]
      outs:
        - results/gap-${key}/ladder.md: {cache: false}
      metrics:
        - results/gap-${key}/metrics.json: {cache: false}
  shift:
    cmd: datakit shift data/released.parquet --params params.yaml:custom.shift --out results/shift
    params: [custom.shift]
    deps: [data/released.parquet]
    outs:
      - results/shift/distances.parquet
      - results/shift/shift.json: {cache: false}
      - results/shift/shift.svg: {cache: false}
    metrics:
      - results/shift/metrics.json: {cache: false}
  transfer:
    foreach: ${custom.transfer}
    do:
      cmd: >-
        datakit transfer data/released.parquet data/${key}.parquet
        --params params.yaml:custom.transfer.${key} --out results/transfer-${key}
        --saved results/official-cnn/models/cnn.safetensors
        --saved results/official-resnet/models/resnet.safetensors
        --saved results/official-classical/models/hog-svm.safetensors
        --saved results/official-robust/models/robust-cnn.safetensors
      params: ["custom.transfer.${key}"]
      deps:
        - data/${key}.parquet
        - results/official-cnn/models
        - results/official-resnet/models
        - results/official-classical/models
        - results/official-robust/models
      outs:
        - results/transfer-${key}/confusion
        - results/transfer-${key}/predictions.parquet
        - results/transfer-${key}/transfer.json
        - results/transfer-${key}/transfer.md: {cache: false}
      metrics:
        - results/transfer-${key}/metrics.json: {cache: false}
