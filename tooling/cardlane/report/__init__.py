"""Show a run to people and to CI systems.

While a run goes on, `terminal` and `live_table` show its events, and `job_output` shows what its jobs print. At its
end, and for `cardlane report`, `summary` takes a `Verdict`, writes the files (`junit`, `html`, `github`), and prints
the `tracebacks` and the last lines. `wording` has the words that several reports share, `selection` has the lists of
what was chosen and left out, and `console` prints text safely.

Nothing here decides an outcome: `results` does that. `cli` connects these modules to a run.
"""
