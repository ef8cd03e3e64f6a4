"""Every door for programs, and the keys that open them. A new door goes here.

A door only turns its input into an `EmailRequest`, and hands that to `dispatch`.
A new route under /api/v1 is one function with `routing.route`, which also documents it.
"""
