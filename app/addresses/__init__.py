"""The one normal form of an address, and suggestions for typos. It imports no other layer."""
