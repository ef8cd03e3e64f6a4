"""Pruning of old history, and erasure of one person.

It may delete and blank rows of every layer below it, and knows no request.
"""
