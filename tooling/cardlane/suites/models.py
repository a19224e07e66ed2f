"""The models that the suites run: tiny generated ones, or real ones that the environment names."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from cardlane.suites import chips
from cardlane.testing import engine_settings

MOE_VARIABLE = "CARDLANE_MOE_MODEL"
DENSE_VARIABLE = "CARDLANE_DENSE_MODEL"

VOCABULARY_SIZE = 256
# No narrower than 1024, the least that CANN's MoE dispatch takes on A3. The head size is that of real models.
SHAPE = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 1024,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 256,
    # Large enough that logits lie far apart, and that a token depends on those before it.
    "initializer_range": 0.08,
    "eos_token_id": 0,
}
EXPERTS = 8
# `norm_topk_prob` would ask the gating op for `renorm=1`, which some releases of CANN refuse.
MOE_SHAPE = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": 128, "norm_topk_prob": False}
# A generated model's prompts are random tokens. The ids below this one are the end token and the unknown token.
FIRST_ORDINARY_TOKEN = 2
PROMPT_LENGTHS = (3, 5, 2, 4)

# An engine starts only if this share of a card's memory is free. vLLM's default is 0.92, but a 32 GB card that counts
# as idle may have only 0.81 free. The KV cache has a fixed size, so an engine doesn't fill its share.
GENERATED_MODEL_MEMORY_SHARE = 0.4
REAL_MODEL_MEMORY_SHARE = 0.8

# The prompts of a real model.
SENTENCES = (
    "The river runs past the old mill",
    "Count to five: one, two,",
    "A list of common fruit starts with",
    "Winter nights are",
)
DOWNLOADED_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]

# Paths in the environment count from where pytest started, and the suites move into a scratch folder.
_STARTING_FOLDER = Path.cwd()


@dataclass(frozen=True)
class Model:
    """A model's files, and four prompts for it as token ids."""

    folder: str
    dtype: str
    prompts: list[list[int]]
    memory_share: float = REAL_MODEL_MEMORY_SHARE

    def make_settings(self, **extra: Any) -> dict[str, Any]:
        """Return the keyword arguments for a small `LLM` of this model."""
        return engine_settings(
            dtype=self.dtype,
            max_model_len=128,
            max_num_seqs=4,
            max_num_batched_tokens=128,
            gpu_memory_utilization=self.memory_share,
            num_gpu_blocks_override=32,
            **extra,
        )


def prepare_moe_model(scratch: Path) -> Model:
    """Return the MoE model that the environment names, or else generate one in `scratch`."""
    if os.environ.get(MOE_VARIABLE):
        return _find_real_model(MOE_VARIABLE)
    return _generate_model(scratch / "moe", transformers.Qwen3MoeConfig(**SHAPE, **MOE_SHAPE))


def prepare_dense_model(scratch: Path) -> Model:
    """Return the dense model that the environment names, or else generate one in `scratch`."""
    if os.environ.get(DENSE_VARIABLE):
        return _find_real_model(DENSE_VARIABLE)
    return _generate_model(scratch / "dense", transformers.Qwen3Config(**SHAPE))


def _generate_model(folder: Path, config: Any) -> Model:
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config)
    network.requires_grad_(False)
    if isinstance(config, transformers.Qwen3MoeConfig):
        _keep_routing_clear_of_ties(network.model)
    network.half().save_pretrained(folder)
    _make_tokenizer().save_pretrained(folder)

    prompts = []
    for length in PROMPT_LENGTHS:
        prompt = torch.randint(FIRST_ORDINARY_TOKEN, VOCABULARY_SIZE, (length,))
        prompts.append(prompt.tolist())
    return Model(str(folder), "float16", prompts, GENERATED_MODEL_MEMORY_SHARE)


def _make_tokenizer() -> Any:
    """Return a tokenizer whose words are `w0`, `w1` and so on."""
    vocabulary = {f"w{number}": number for number in range(VOCABULARY_SIZE)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="w1"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="w0", unk_token="w1")


def _keep_routing_clear_of_ties(network: Any) -> None:
    """Set the weights so that no router ever gives two experts almost the same score.

    At a near-tie, rounding picks another expert than the reference does, and a right token would look wrong. So routers
    read only the first few channels. These contain a ranking of the experts for each token, and no layer writes to
    them.
    """
    rankings = torch.stack([torch.randperm(EXPERTS) for _ in range(VOCABULARY_SIZE)])
    network.embed_tokens.weight[:, :EXPERTS] = 0.25 * (rankings - EXPERTS / 2)
    for layer in network.layers:
        layer.self_attn.o_proj.weight[:EXPERTS] = 0
        layer.mlp.experts.down_proj[:, :EXPERTS] = 0
        layer.mlp.gate.weight.zero_()
        layer.mlp.gate.weight[:, :EXPERTS] = 2 * torch.eye(EXPERTS)[torch.randperm(EXPERTS)]


def _find_real_model(variable: str) -> Model:
    """Return the model that this variable names, as a folder or by its name on a hub."""
    name = os.environ[variable]
    local_folder = _STARTING_FOLDER / os.path.expanduser(name)
    if local_folder.is_dir():
        folder = str(local_folder)
    else:
        folder = _download_model(name, variable)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompts = [tokenizer.encode(text) for text in SENTENCES]
    if transformers.AutoConfig.from_pretrained(folder).dtype == torch.float16 or not chips.HAS_BFLOAT16:
        return Model(folder, "float16", prompts)
    return Model(folder, "bfloat16", prompts)


def _download_model(name: str, variable: str) -> str:
    """Download a model and return its folder, so that the engines and the reference read the same files."""
    import huggingface_hub

    is_offline = huggingface_hub.constants.HF_HUB_OFFLINE
    try:
        if os.environ.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true"):
            import modelscope

            return str(modelscope.snapshot_download(name, local_files_only=is_offline))
        return str(
            huggingface_hub.snapshot_download(name, allow_patterns=DOWNLOADED_FILES, local_files_only=is_offline)
        )
    except Exception as error:
        message = f"{variable} is {name!r}, which is not a folder and can't be downloaded."
        if is_offline:
            message += " Offline mode is on: download the model first, or set HF_HUB_OFFLINE=0."
        raise LookupError(f"{message} {error}") from None
