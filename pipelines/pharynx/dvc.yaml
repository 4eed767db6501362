# The pharynx study. Run `dvc repro pipelines/pharynx/dvc.yaml`; see docs/studies/pharynx.md.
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
        - pipelines/pharynx/params.yaml:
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
        - pipelines/pharynx/metrics/${key}.json: {cache: false}

  study:
    wdir: ../..
    cmd: clinigate study pharynx
    deps:
      - build/manifests
      - build/bundles/${study.model}
      - build/predictions/${study.model}
      - build/engine/studies/pharynx.json
    params:
      - pipelines/pharynx/params.yaml: [study]
    outs:
      - reports/studies/pharynx.html

  release:
    wdir: ../..
    cmd: clinigate stage release --params pipelines/pharynx/params.yaml
    always_changed: true
    deps: [pipelines/pharynx/metrics]
