"""What any layer may use: settings, logs, the database, HTTP, and the words that all share.

It imports nothing else of Acuse.
"""
