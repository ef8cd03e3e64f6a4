"""Reads MIME, for intake, providers and pages alike: its headers, its parts and its body.

It works within stated limits, and imports nothing else of Acuse.
"""
