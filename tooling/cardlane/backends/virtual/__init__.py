"""The virtual backend, as the runner sees it. The device itself is `cardlane.virtual`, which runs on the target Python.

`backend` gives the cards and the variables. The other modules prepare what tests need, in cardlane's cache: `versions`
chooses the releases of vLLM and torch, `environment` installs them, `packages` adds what a project's tests import,
`models` has the tiny models built, and `hub` lays them out as the hubs' caches. `model_infos` is the part of vLLM's
cache that jobs share.
"""
