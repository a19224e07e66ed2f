"""What cardlane knows about the vllm-ascend project in particular, so that the other packages can stay general.

`checkout` reads a working tree of vllm-ascend for the virtual backend, `doctor` and `init`. `conventions` has the names
of its helpers for the checks, and `needs_card.toml` lists its tests that need real cards for `init`.
"""
