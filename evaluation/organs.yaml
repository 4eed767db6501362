intended_use: Outlines the organs in a usable throat photo, to interpret a classifier.
promote: auto
slices: {clinic: {}}
rules:
  - {metric: ap50, at_least: 0.70}
  - {metric: recall, class: uvula, at_least: 0.70}
  - {metric: ap50, not_worse_than_champion_by: 0.05}
