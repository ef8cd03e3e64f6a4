"""Review: the failed jobs that wait for a person, and requeueing or dismissing many at once."""
