# Every stage takes its settings from params.yaml. An empty mapping there skips a foreach stage.
# Crops, converted clips and derivatives can be rebuilt, so DVC neither stores nor pushes them.
vars:
  - releases: {}
stages:
  # Lists what DVC cannot see: files behind folder links, and your own models' code and weights.
  watch:
    cmd: datakit stage watch
    always_changed: true
    outs: [data/watched]
  demo:
    foreach: ${demo}
    do:
      cmd: datakit stage demo ${key}
      params: ["demo.${key}"]
      outs: ["data/${key}.zip"]
  prepare:
    foreach: ${prepare}
    do:
      cmd: datakit stage prepare ${key}
      params: ["prepare.${key}"]
      deps: ["${item.raw}", "data/watched/prepare.${key}.txt", withdrawn.jsonl]
      outs:
        - data/${key}.zip: {cache: false}
  ingest:
    cmd: datakit stage ingest
    params: [ingest]
    deps: ["${raw}", data/watched/ingest.txt]
    outs: ["data/ingested/${dataset}.parquet"]
  ingest-other:
    foreach: ${others}
    do:
      cmd: datakit stage ingest ${key}
      params: ["others.${key}"]
      deps: ["${item.raw}", "data/watched/ingest-other.${key}.txt"]
      outs: ["data/ingested/${key}.parquet"]
  table:
    foreach: ${tables}
    do:
      cmd: datakit stage table ${key}
      deps: ["${item}"]
      outs: ["data/ingested/${key}.sha256"]
  curate:
    cmd: datakit stage curate
    params: [curate, tables]
    deps: [data/ingested, withdrawn.jsonl]
    outs:
      - data/curated: {cache: false}
  link:
    cmd: datakit stage link
    params: [link, trace]
    deps: [data/ingested, data/curated, "manifests/${dataset}/decisions.txt", withdrawn.jsonl, data/watched/link.txt]
    outs:
      - manifests/${dataset}/samples.parquet: {cache: false}
      - manifests/${dataset}/samples.links.parquet
  # The versions themselves are never outputs, so DVC can never delete one.
  freeze:
    foreach: ${splits}
    do:
      cmd: datakit stage freeze ${key}
      params: ["splits.${key}"]
      deps: ["manifests/${dataset}/samples.parquet", withdrawn.jsonl]
      outs:
        - manifests/${dataset}/splits/${key}/current.json: {cache: false}
  augment:
    cmd: datakit stage augment
    params: [augment, splits]
    deps: ["manifests/${dataset}/splits", "${raw}", withdrawn.jsonl]
    outs:
      - data/augmented: {cache: false}
  check:
    cmd: datakit stage check
    params: [check, splits]
    deps: ["manifests/${dataset}/splits", data/augmented, withdrawn.jsonl]
    outs:
      - results/checks.json: {cache: false}
  evaluate:
    foreach: ${splits}
    do:
      cmd: datakit stage evaluate ${key}
      params: [evaluate]
      deps: ["data/augmented/${key}", results/checks.json, "${raw}", data/watched/evaluate.txt]
      outs:
        - results/scores/${key}/predictions.parquet
        - results/scores/${key}/scores.json: {cache: false}
      metrics:
        - results/scores/${key}/metrics.json: {cache: false}
      plots:
        - results/scores/${key}/confusion: {template: confusion, x: prediction, y: label}
  analyse:
    foreach: ${analyses}
    do:
      cmd: datakit stage analyse ${key}
      params: ["analyses.${key}"]
      deps: ["manifests/${dataset}/samples.parquet", data/ingested, "data/watched/analyse.${key}.txt"]
      outs: ["results/analyses/${key}"]
  datasheet:
    cmd: datakit datasheet --dataset ${dataset}
    deps: ["manifests/${dataset}", results, "datasheets/${dataset}.answers.yaml"]
    outs:
      - datasheets/${dataset}.md: {cache: false}
      - datasheets/${dataset}.plots: {cache: false}
  export:
    foreach: ${releases}
    do:
      cmd: datakit stage export ${key}
      params: ["releases.${key}"]
      deps: ["manifests/${dataset}", "datasheets/${dataset}.md", "datasheets/${dataset}.answers.yaml", results, "${raw}", withdrawn.jsonl]
      outs:
        - exports/${key}: {cache: false, persist: true}
