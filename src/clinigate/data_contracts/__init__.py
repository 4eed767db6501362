"""Users' files read into one manifest, checked against a contract, and split without leaks."""
