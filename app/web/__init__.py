"""What every page shares: sessions, logins, forms, limits, languages and security headers.

It holds no feature's page, and changes no job.
"""
