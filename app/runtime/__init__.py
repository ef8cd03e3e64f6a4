"""What a running application holds: its settings, its kinds and keys, and its database session.

The layers above reach these through the current Flask app. Those below are handed them.
"""
