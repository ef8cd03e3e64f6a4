"""Pruning of old history, exports, and erasure of one person.

It may delete and blank rows of every layer below it, and knows no request.
"""
