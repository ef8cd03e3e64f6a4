"""What is true of a job: its tables, intake, dedupe, transitions and suppressions.

Every function takes a connection. It knows no request, no Redis and no SMTP.
"""
