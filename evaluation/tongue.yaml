intended_use: Outlines the tongue in a frontal photo, for the prickle and papillae models. For research.
promote: auto
slices: {clinic: {}, modality: {}}
rules:
  - {metric: iou, at_least: 0.93}
  - {metric: iou, at_least: 0.90, each: clinic}
  - {metric: iou, not_worse_than_champion_by: 0.01}
