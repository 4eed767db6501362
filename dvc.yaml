# The retraining pipeline. Datasets and models are listed in params.yaml: this file needs no edit.
stages:
  # Hashes the installed engine and its libraries, so that a change re-runs what it affects.
  # It also writes the empty bundle `none`, which a model without an upstream depends on.
  engine:
    cmd: clinigate stage engine
    always_changed: true
    outs:
      - build/engine: {cache: false}
      - build/bundles/none: {cache: false}

  # demo: start
  phantom:
    cmd: clinigate stage phantom data/phantom
    deps: [build/engine/phantom.json]
    params: [phantom]
    outs: [data/phantom]

  # demo: end
  prepare: # check the contract, then split
    foreach: ${datasets}
    do:
      cmd: clinigate stage prepare ${key}
      deps:
        - ${item.path}
        - data_contracts/${key}.yaml
        - build/engine/data_contracts.json
      params:
        - datasets.${key}
      outs:
        - build/manifests/${key}.parquet
        - build/receipts/prepare@${key}
        - splits/${key}.csv: {persist: true}

  train: # train, then predict the held-out cases
    foreach: ${models}
    do:
      cmd: clinigate stage train ${key}
      deps:
        - build/manifests/${item.dataset}.parquet
        - build/bundles/${item.upstream}
        - ${item.recipe}
        - build/engine/models/${key}.json
      params:
        - models.${key}
      outs:
        - build/bundles/${key}
        - build/predictions/${key}
        - build/receipts/train@${key}
      plots:
        - build/curves/${key}.csv: {x: step, y: loss}

  evaluate:
    foreach: ${models}
    do:
      cmd: clinigate stage evaluate ${key}
      deps:
        - build/manifests/${item.dataset}.parquet
        - build/predictions/${key}
        - evaluation/${key}.yaml
        - build/engine/evaluation.json
      plots:
        - build/plots/${key}/curve.csv: {x: false_positives, y: sensitivity}
        - build/plots/${key}/slices.csv: {template: bar_horizontal, x: value, y: slice}
      metrics:
        - metrics/${key}.json: {cache: false}

  release: # register, compare with the champion, gate and promote
    cmd: clinigate stage release
    always_changed: true
    deps: [metrics]
