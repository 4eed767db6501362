intended_use: An ablation of the prickle detector, for comparison only.
promote: manual
matching: {by: centre}
rules:
  - {metric: recall, at_least: 0.75}
  - {metric: precision, at_least: 0.75}
