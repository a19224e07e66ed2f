"""Decide which job runs next, whether a job runs again, and when failures stop a run.

Nothing here reads a file, a clock or a card. `needs` says what a job asks of a host, `plan` searches for a good order,
and `queue` keeps the waiting jobs in that order. `retry_policy` and `failure_budget` judge by the model in `results`.

`runner` asks these questions and acts on the answers, and `leases` takes the cards that were chosen.
"""
