intended_use: Counts fungiform papillae on the front of a blue-stained tongue. For research.
promote: auto
slices: {clinic: {}, sex: {}}
rules:
  - {metric: f1, at_least: 0.70} # of pixels; the paper reports 0.725
  - {metric: count_spearman, at_least: 0.75}
  - {metric: count_mae, at_most: 11} # a tenth of a typical count
  - {metric: f1, at_least: 0.65, each: clinic, judge: estimate}
  - {metric: f1, not_worse_than_champion_by: 0.02}
