"""When a mail may go: enqueueing, claims, the breaker, pacing and pauses.

It is the one layer that talks to RQ, and changes a job only through `outbox`.
"""
