"""Resend's API under /resend, so that its SDKs work with only the base URL changed.

`translation` turns Resend's fields into ours, and jobs into its emails. `routes` serves them.
"""
