"""Every door for programs, and the keys that open them. A new door goes here.

A door only turns its input into an `EmailRequest`, and hands that to `dispatch`.
"""
