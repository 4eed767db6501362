intended_use: Predicts COVID-19 from a tongue photo and a chest X-ray of one visit. For research, not diagnosis.
limits: A visit that lacks either image gets no answer.
promote: auto
slices: {clinic: {}}
rules:
  - {metric: auroc, at_least: 0.80}
  - {metric: auroc, at_least: 0.75, each: clinic, judge: estimate}
  - {metric: no_answer_rate, at_most: 0.15}
  - {metric: auroc, not_worse_than_champion_by: 0.05}
