# The fusion study. Run `dvc repro pipelines/fusion/dvc.yaml`; see docs/studies/fusion.md.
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
        - pipelines/fusion/params.yaml:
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
        - pipelines/fusion/metrics/${key}.json: {cache: false}

  study:
    wdir: ../..
    cmd: clinigate study fusion
    deps:
      - build/manifests
      - pipelines/fusion/metrics # stands for the study's models
      - build/engine/studies/fusion.json
    params:
      - pipelines/fusion/params.yaml: [study]
    outs:
      - reports/studies/fusion.html

  release:
    wdir: ../..
    cmd: clinigate stage release --params pipelines/fusion/params.yaml
    always_changed: true
    deps: [pipelines/fusion/metrics]
