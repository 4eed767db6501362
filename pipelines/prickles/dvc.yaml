# The prickle study. Run `dvc repro pipelines/prickles/dvc.yaml`; see docs/studies/prickles.md.
stages:
  train:
    foreach: ${models}
    do:
      wdir: ../..
      cmd: clinigate stage train ${key}
      deps:
        - build/manifests/${item.dataset}.parquet
        - build/bundles/${item.upstream}
        - ${item.recipe}
        - build/engine/models/${key}.json
      params:
        - pipelines/prickles/params.yaml:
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
      wdir: ../..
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
        - pipelines/prickles/metrics/${key}.json: {cache: false}

  study:
    wdir: ../..
    cmd: clinigate study prickles
    deps:
      - build/manifests
      - build/bundles/${study.model}
      - evaluation/${study.model}.yaml
      - pipelines/prickles/metrics # stands for the ablations
      - build/engine/studies/prickles.json
    params:
      - pipelines/prickles/params.yaml: [study]
    outs:
      - reports/studies/prickles.html

  release:
    wdir: ../..
    cmd: clinigate stage release --params pipelines/prickles/params.yaml
    always_changed: true
    deps: [pipelines/prickles/metrics]
