"""What a mail says: kinds, rendering and MIME.

It reads template folders, and knows no database and no provider.
"""
