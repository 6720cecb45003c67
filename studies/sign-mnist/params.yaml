# The 34,627 released rows, traced to the 1,680 photographs. See README.md.
dataset: sign-mnist
raw: data/raw

others:
  photographs: {raw: data/sources}
trace: {sources: photographs}

ingest: {}
link: {rule: align}

splits:
  official: {adopt: true, by: [], leaky: true}
  signer: {by: [signer_id], leave_one_out: true, unknown: set-aside}

augment: {copies: 0}
check: {}

evaluate:
  models: [knn]
  model: {size: 28}

analyses: {}
demo: {}
prepare: {}
curate: false
tables: {}
