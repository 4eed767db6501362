intended_use: Predicts reported sex from a patient's best throat photos. For research, not diagnosis.
limits: The phantom's throats show no sign of sex up to age 10, so the age rule is meant to block this model.
promote: auto
slices: {clinic: {}, age: {bins: [10, 20, 40]}}
rules:
  - {metric: auroc, at_least: 0.75}
  - {metric: auroc, at_least: 0.75, each: age, judge: estimate}
  - {metric: no_answer_rate, at_most: 0.20}
  - {metric: no_answer_rate, at_most: 0.25, each: clinic, judge: estimate}
  - {metric: auroc, not_worse_than_champion_by: 0.05}
