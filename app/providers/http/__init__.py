"""The HTTP transport, and what the providers' modules describe their APIs with.

It knows no provider by name.
"""
