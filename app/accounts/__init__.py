"""Signup, verification, login, password reset, and the notice that tells of their mail.

It owns the users' tables, and asks `dispatch` for mail as any other caller does. Only `pages`
commits; other features use `support`. `status_page` gives other apps the same notice.
"""
