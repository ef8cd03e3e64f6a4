"""The worker process alone: RQ threads, the deliver job and the sweeper.

It may use anything in `app` but the pages. `app` names it only by dotted path.
"""
