"""The HTTP client of providers and webhooks. It knows nothing else of Acuse."""
