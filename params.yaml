phantom: {seed: 0}

datasets:
  phantom:
    path: data/phantom
    split: {by: clinic, test: 0.3, validation: 0.15, stratify: sex}

models:
  tongue:
    dataset: phantom
    task: segmentation
    target: tongue
    recipe: models/segmenter.py
    upstream: none
  prickles:
    dataset: phantom
    task: detection
    target: prickles
    recipe: models/prickles.py
    upstream: tongue
  pharynx:
    dataset: phantom
    task: classification
    target: sex
    where: {modality: throat}
    recipe: models/classifier.py
    upstream: none
