"""What the stages of a project do, the studies' analyses, and the phantom cohort."""
