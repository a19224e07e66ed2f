"""The host's cards: what they are, whether they are free, which of them may work together, and their locks.

`npu_smi` runs the vendor's tool, and `info_table` and `id_map` read its output into the `Card` of `cards`. `visibility`
applies the user's choice of ids, and `placement` the vendor's rules. `locks` is the lease folder.
`software` reads the versions of the driver and of CANN.

The ascend backend lists cards with this package, `scheduling` places jobs with it, and `leases` locks the cards.
`devices` and `doctor` only look, through `occupancy`. Nothing here imports torch_npu.
"""
