# The demo: a phantom cohort, and one model for each back end. Keys: docs/pipeline.md.
phantom: {seed: 0, patients: 500, clinics: 10}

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
    hyper: {steps: 250, size: 128}
  prickles:
    dataset: phantom
    task: detection
    target: prickles
    recipe: models/prickles.py
    upstream: tongue
    hyper: {steps: 200}
  pharynx:
    dataset: phantom
    task: classification
    target: sex
    where: {modality: throat}
    recipe: models/classifier.py
    upstream: none
    hyper:
      steps: 60
      learning_rate: 0.0001
      trainable: 1
      model: {encoder: convnext_atto.d2_in1k, size: 128}
