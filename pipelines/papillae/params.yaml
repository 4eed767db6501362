models:
  papillae:
    dataset: phantom
    task: segmentation
    target: papillae
    where: {modality: stained}
    recipe: models/papillae.py
    upstream: tongue
    hyper: {steps: 250, scale: {object_size: 10}}

study:
  model: papillae
  manual: {ED1: manual_ED1, ED2: manual_ED2, ED3: manual_ED3}
  ratings: [prop]
  groups: [sex, taster]
  rule: centre # or `whole`: only papillae that lie wholly inside a region count
