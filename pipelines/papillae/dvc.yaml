# The papillae study. Run `dvc repro pipelines/papillae/dvc.yaml`; see docs/studies/papillae.md.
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
        - pipelines/papillae/params.yaml:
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
        - pipelines/papillae/metrics/${key}.json: {cache: false}

  study:
    wdir: ../..
    cmd: clinigate study papillae
    deps:
      - build/manifests
      - build/bundles/${study.model}
      - build/predictions/${study.model}
      - build/engine/studies/papillae.json
    params:
      - pipelines/papillae/params.yaml: [study]
    outs:
      - reports/studies/papillae.html
      - reports/studies/papillae_photos.csv
      - reports/studies/papillae_objects.csv

  release:
    wdir: ../..
    cmd: clinigate stage release --params pipelines/papillae/params.yaml
    always_changed: true
    deps: [pipelines/papillae/metrics]
