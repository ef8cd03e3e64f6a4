"""How the queue is doing and who did what: figures, metrics, health, alerts, the audit log.

It reads the layers below it, and writes only its own tables.
"""
