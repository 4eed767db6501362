intended_use: Tells usable photos of the throat from poor ones, ahead of a classifier.
promote: auto
slices: {clinic: {}}
rules:
  - {metric: sensitivity, at_least: 0.85} # usable photos that are kept
  - {metric: specificity, at_least: 0.80} # poor photos that are refused
  - {metric: auroc, not_worse_than_champion_by: 0.05}
