"""What is true of a job: its tables, dedupe, transitions and suppressions, and who changed them.

Every function takes a connection. It knows no request, no Redis and no SMTP.
"""
