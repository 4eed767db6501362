"""Whether two photos are copies."""
