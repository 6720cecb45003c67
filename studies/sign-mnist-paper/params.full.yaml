# The paper's full grid: every fold, up to 25 epochs, three seeds an ensemble and five in Table 4.
# Copy it over params.yaml to run it. The paper names neither its fourth and fifth seeds nor the
# network settings that it chose among, so those are ours.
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
  official:
    classical: {models: [knn, pixel-svm, hog-svm]}
    plain-cnn: {models: [cnn], model: {seeds: [25, 37, 49, 61, 73], augment: false}}
    cnn: {models: [cnn], model: {seeds: [25, 37, 49, 61, 73]}}
    resnet: {models: [resnet]}
    robust: {models: [robust-cnn]}

  ladder:
    controlled-classical:
      data: controlled
      settings: {models: [knn, pixel-svm, hog-svm], rungs: [random, source]}
    controlled-cnn:
      data: controlled
      settings: {models: [cnn], rungs: [random, source]}
    controlled-ladder:
      data: linked
      settings:
        models: [knn, pixel-svm, hog-svm, cnn, resnet, robust-cnn]
        rungs: [random, hash, source, lineage, signer]
    validation-classical:
      data: released
      settings: {models: [knn, pixel-svm, hog-svm], rungs: [random, hash], within: [train]}
    validation-plain-cnn:
      data: released
      settings:
        models: [cnn]
        model: {seeds: [25, 37, 49, 61, 73], augment: false}
        rungs: [random, hash]
        within: [train]
        max_folds: 1
    validation-cnn:
      data: released
      settings:
        models: [cnn]
        model: {seeds: [25, 37, 49, 61, 73]}
        rungs: [random, hash]
        within: [train]
        max_folds: 1
    nested:
      data: released
      settings:
        models: [pixel-svm, hog-svm, cnn, resnet]
        select: {c: [0.01, 0.1, 1.0], dropout: [0.2, 0.5]}
        rungs: [hash]
        within: [train]
    # The released rows, one traced signer held out at a time.
    signer-classical:
      data: traced
      settings:
        {models: [knn, pixel-svm, hog-svm], select: {c: [0.01, 0.1, 1.0]}, rungs: [signer], folds: 7}
    signer-cnn:
      data: traced
      settings: {models: [cnn], rungs: [signer], folds: 7}
    signer-resnet:
      data: traced
      settings: {models: [resnet], rungs: [signer], folds: 7}
  robust: {models: [robust-cnn], select: {steps: [1500, 6000]}}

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

  transfer:
    pugeault: {frames: 20}
    massey: {crops: [full]}
