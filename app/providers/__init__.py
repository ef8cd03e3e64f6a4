"""One module a provider, with its HTTP API, its SMTP headers and its webhook parser. A new provider
goes here, and into `registry`.

A mail goes in and an outcome comes out, as `interface` says. It knows no database.
"""
