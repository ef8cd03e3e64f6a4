"""The HTTP transport, which each provider's module completes. It knows no provider by name."""
