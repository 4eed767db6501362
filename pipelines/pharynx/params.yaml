# The pharynx study, at sizes that suit the phantom. See docs/studies/pharynx.md.
models:
  quality_screen:
    dataset: phantom
    task: classification
    target: quality
    where: {modality: throat}
    recipe: models/quality_screen.py
    upstream: none
    hyper: {steps: 20, model: {size: 96}}
  pharynx_multi:
    dataset: phantom
    task: classification
    target: sex
    where: {modality: throat, history: none}
    case: patient_id
    ensemble: true
    recipe: models/multi_image.py
    upstream: quality_screen
    hyper: {steps: 30, model: {size: 96}}
  organs:
    dataset: phantom
    task: detection
    target: organs
    recipe: models/organs.py
    upstream: none
    hyper: {steps: 200}

study:
  model: pharynx_multi
  organs: organs
  age: {bins: [10, 20, 40]}
