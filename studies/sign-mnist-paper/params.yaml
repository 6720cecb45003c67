# The default study, sized for two cores: networks train for a few hundred steps, mostly from one
# seed. For the paper's full grid, copy params.full.yaml over this file.
dataset: controlled
raw: data/controlled.zip

# 28x28 hand crops of the 1,680 photographs, and five single-edit derivatives of each.
prepare:
  controlled:
    raw: data/sources
    augment: {copies: 5}
  # The same with stronger edits, chosen so that knn scores as in the paper's Table 3.
  stronger:
    raw: data/sources
    augment:
      {rotation: 15, translation: 0.13, brightness: 0.3, contrast: 0.3, resampling: 0.5, noise: 0.06}

custom:
  # Table 4, last column. The transfer stages load these models.
  official:
    classical: {models: [knn, pixel-svm, hog-svm]}
    plain-cnn: {models: [cnn], model: {seeds: [25], steps: 500, augment: false}}
    cnn: {models: [cnn], model: {steps: 700}}
    resnet: {models: [resnet], model: {seeds: [25], steps: 250}}
    robust: {models: [robust-cnn], model: {seeds: [25]}}

  ladder:
    # Table 3.
    controlled-classical:
      data: controlled
      settings: {models: [knn, pixel-svm, hog-svm], rungs: [random, source]}
    controlled-cnn:
      data: controlled
      settings:
        {models: [cnn], model: {seeds: [25], steps: 700}, rungs: [random, source], max_folds: 1}
    # Every rung that the controlled images allow.
    controlled-ladder:
      data: linked
      settings:
        {models: [knn, pixel-svm, hog-svm], rungs: [random, hash, source, lineage, signer]}
    # Table 4, first two columns: one fold of the training file, as in the paper.
    validation-classical:
      data: released
      settings:
        {models: [knn, pixel-svm, hog-svm], rungs: [random, hash], within: [train], max_folds: 1}
    validation-plain-cnn:
      data: released
      settings:
        models: [cnn]
        model: {seeds: [25], steps: 500, augment: false}
        rungs: [random, hash]
        within: [train]
        max_folds: 1
    validation-cnn:
      data: released
      settings:
        models: [cnn]
        model: {seeds: [25], steps: 700}
        rungs: [random, hash]
        within: [train]
        max_folds: 1
    # Five exact-hash folds, with C chosen on grouped inner folds.
    nested:
      data: released
      settings:
        models: [pixel-svm, hog-svm]
        select: {c: [0.01, 0.1, 1.0]}
        inner_folds: 2
        rungs: [hash]
        within: [train]
    # The released rows, one traced signer held out at a time.
    signer-classical:
      data: traced
      settings: {models: [knn, pixel-svm, hog-svm], rungs: [signer], folds: 7}
    signer-cnn:
      data: traced
      settings: {models: [cnn], model: {seeds: [25], steps: 500}, rungs: [signer], folds: 7}
    signer-resnet:
      data: traced
      settings: {models: [resnet], model: {seeds: [25], steps: 200}, rungs: [signer], folds: 7}
  robust: {models: [robust-cnn], model: {seeds: [25]}}

  # Why two of the paper's figures differ from ours. The other models are in variants.py.
  gap:
    nested:
      data: released
      settings:
        models: ["variants:OneAgainstRest"]
        select: {c: [0.01, 0.1, 1.0]}
        inner_folds: 2
        rungs: [hash]
        within: [train]
    classical:
      data: stronger
      settings:
        models: [knn, pixel-svm, "variants:OneAgainstRest", hog-svm]
        rungs: [random, source]
        max_folds: 1
    cnn-stronger:
      data: stronger
      settings:
        {models: [cnn, "variants:KerasStartCnn"], model: {seeds: [25]}, rungs: [source], max_folds: 1}
    cnn-turned:
      data: stronger
      settings: {models: ["variants:TurnedCnn"], model: {seeds: [25]}, rungs: [source], max_folds: 1}
  shift: {components: 32}

  # Table 5. Massey's images are square stills: all vote, and no crop changes them.
  transfer:
    pugeault: {frames: 20}
    massey: {crops: [full]}
