intended_use: Predicts reported sex from one photo of the throat. For research, not diagnosis.
limits: The phantom's throats show no sign of sex up to age 10. The age slices report this; no rule here gates on it.
promote: auto
slices: {clinic: {}, age: {bins: [10, 20, 40]}}
rules:
  - {metric: auroc, at_least: 0.70}
  - {metric: auroc, at_least: 0.65, each: clinic, judge: estimate}
  - {metric: auroc, not_worse_than_champion_by: 0.05}
