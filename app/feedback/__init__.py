"""What providers and readers tell us: delivery events, returned mail and unsubscribes.

It stores what `providers` has parsed, and changes jobs and suppressions through `outbox`.
"""
