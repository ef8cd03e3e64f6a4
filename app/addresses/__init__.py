"""The one normal form of an address, headers' lists of them, and typos. It imports no layer."""
