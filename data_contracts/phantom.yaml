# The phantom cohort, which the `phantom` stage draws. See docs/phantom.md.
synthetic: true
table: manifest.csv

columns:
  patient_id: {required: true}
  clinic: {required: true}
  modality: {required: true, values: [tongue, stained, throat, xray]}
  taken_at: {required: true}
  age: {min: 0, max: 120}
  sex: {required: true, values: [F, M], positive: M}
  covid: {required: true, values: [negative, positive], positive: positive}
  quality: {values: [poor, usable], positive: usable}
  mm_per_pixel: {min: 0.005, max: 1}
  prop: {min: 0, max: 100}

timing:
  - {between: [xray, tongue], max_days: 1}
  - {between: [tongue, tongue], min_days: 2}
  - {between: [xray, xray], min_days: 2}

annotations:
  tongue: {format: masks, path: masks, classes: [tongue], where: {modality: [tongue, stained]}}
  prickles: {format: coco, path: prickles.json, classes: [prickle], where: {modality: tongue}}
  papillae: {format: coco, path: papillae.json, classes: [papilla], where: {modality: stained}}
  organs:
    format: coco
    path: organs.json
    classes: [posterior_wall, tongue, tonsil, uvula]
    where: {modality: throat, quality: usable}
