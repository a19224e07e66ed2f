"""What the tests share: a stand-in npu-smi, scratch projects and ways to watch processes."""
