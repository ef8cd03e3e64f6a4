"""The support desk: search, the page of an address and the page of a job.

`situations` gathers the facts about a mail, `verdicts` chooses from `sentences` what to say of
them, and `pages` collects what each page shows. All but `routes` only read.
"""
