# The Sign Language MNIST paper's experiments. docs/sign-mnist-paper.md discusses the results.
vars:
  # The released rows, traced to their signers and frozen by the sign-mnist study.
  - traced: ../sign-mnist/manifests/sign-mnist/splits/signer
stages:
  prepare:
    cmd: datakit stage prepare controlled
    params: [prepare.controlled]
    deps: [data/sources]
    outs: [data/controlled.zip]
  ingest:
    foreach:
      controlled: data/controlled.zip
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
  signer:
    foreach: ${custom.signer}
    do:
      cmd: >-
        datakit evaluate ${traced} --media data/released
        --params params.yaml:custom.signer.${key} --out results/signer-${key}
      params: ["custom.signer.${key}"]
      deps: ["${traced}/current.json", data/released]
      outs:
        - results/signer-${key}/confusion
        - results/signer-${key}/predictions.parquet
        - results/signer-${key}/scores.json: {cache: false}
      metrics:
        - results/signer-${key}/metrics.json: {cache: false}
