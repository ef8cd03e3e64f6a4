"""How a request becomes jobs: its checks, its kind, and whether it is a duplicate.

It writes through `outbox`, in the caller's transaction, and knows no request, Redis or SMTP.
"""
