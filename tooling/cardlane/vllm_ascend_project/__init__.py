"""What cardlane knows about the vllm-ascend project in particular."""
