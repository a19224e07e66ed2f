"""Start Python processes from a warm one, which has imported torch and other slow libraries already.

The virtual backend uses this so that a run pays for those imports once. The runner starts one server on the target
Python (`server.py`, `preload.py`), and has each job's supervisor forked from it (`client.py`, `request.py`).

A new process first forks a spare server of its own, while it is still untouched. Then it takes on the requested
state (`process.py`) and runs its program (`program.py`, `exiting.py`). When it starts a Python itself,
`interception.py` asks the spare. So a child has nothing of its parent's memory or imports, and is still that
parent's real child.

Whatever can't be served exactly starts in the usual way. Of cardlane, this package imports only `prctl`.
"""
