"""The staff's pages, under /ops. A new page is a module here, listed in `wiring`.

It may use every layer below it, and changes a job only through `dispatch`.
"""
