"""The overview: the queue's health, its figures and their charts. It only reads."""
