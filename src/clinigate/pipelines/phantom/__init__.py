"""A drawn cohort with planted answers, so that a project runs without patient data."""
