"""What providers and readers tell us: delivery events, and unsubscribes.

It stores what `providers` has parsed, and changes jobs and suppressions through `outbox`.
"""
