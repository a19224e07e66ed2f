"""The host's cards: reading npu-smi, placement rules and locks. Nothing here imports torch_npu."""
