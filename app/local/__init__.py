"""`acuse dev`: the site, a worker, Redis and an inbox in one process, on loopback.

It may use every layer below the commands. Production imports only its `cli`.
"""
