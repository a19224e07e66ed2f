"""List the programs that a CI step starts, each with its exact words, variables and folder. Nothing is run.

`shell_runner` asks what a script may reach, so there a variable has all its values at once. `cardlane init` copies
commands, so here a variable has one value, loops are unrolled, and a branch is left out if its condition is false.

`tracer` is the way in. With `control_flow` it walks the tree that `syntax` builds. It keeps a `state`, which
`shell_builtins` changes. `expansion` fills in words, and `conditions` and `outputs` stand in for the small programs
that steer a script. `wrappers` takes off programs such as `timeout` and `docker`, and `makefiles` turns a call of make
into scripts.
"""
