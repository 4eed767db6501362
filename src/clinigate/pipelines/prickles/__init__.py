"""The prickle study: pre-labelling, recall by zone and ablations."""
