intended_use: Finds prickles on the tongue that the tongue model outlines. For research.
promote: auto
matching: {by: centre} # a prickle is a few pixels wide, so one pixel decides its IoU
slices: {clinic: {}}
rules:
  - {metric: recall, at_least: 0.75}
  - {metric: precision, at_least: 0.75}
  - {metric: f1, at_least: 0.70, each: clinic, judge: estimate}
  - {metric: no_answer_rate, at_most: 0.05}
  - {metric: f1, not_worse_than_champion_by: 0.03}
