"""How the queue is doing: figures, metrics, health and alerts.

It reads the layers below it, and writes only its own tables.
"""
