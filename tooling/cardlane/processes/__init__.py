"""Start, watch and end the processes of a job. Only processes that descend from this run are ever signalled.

The runner and `exec` start each command through `supervisor_client`. The command runs beneath a `supervisor`, which is
a process of its own: it ends the command's whole `tree`, and has `stack_dump` collect the stacks after a timeout.
`hang_watch` times the tests of a job for it.
On the virtual backend, supervisors are forked from `warm_servers`. `signals` catches the signals that end a run.
`write_step` runs the step of a command that changes a user's files, so that no signal leaves it half done.
`pseudo_terminal` lends the user's terminal to a debugger, and `terminal_guard` restores it if the runner dies.

While the command runs, the supervisor's `watcher` follows its processes. `lease_watch` kills one that was started with
other jobs' cards. `segment_watch` lists the shared memory that they make, with the help of `inotify`, and `segments`
removes what is left of it.

Nothing here knows of lanes or results. A lease is a list of descriptors to keep open, and a few variables.
"""
