# The detector itself is `prickles` in the root params.yaml. These are its ablations.
models:
  prickles_unsegmented:
    dataset: phantom
    task: detection
    target: prickles
    recipe: models/prickles.py
    upstream: none
    hyper: {steps: 200}
  prickles_plain:
    dataset: phantom
    task: detection
    target: prickles
    recipe: models/prickles.py
    upstream: tongue
    hyper: {steps: 200, view: {upsample: 1}}

study:
  model: prickles
  ablations:
    prickles_unsegmented: Without segmentation
    prickles_plain: Without enlargement
  partition: {tip: 0.2, root: 0.25, margin: 0.2}
