"""The models that the suites run: tiny generated ones, or real ones that the environment names."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from cardlane.testing import engine_settings

MOE_VARIABLE, DENSE_VARIABLE = "CARDLANE_MOE_MODEL", "CARDLANE_DENSE_MODEL"

VOCABULARY = 256
# No narrower than 1024, the least that CANN's MoE dispatch takes on A3. The head size is that of real models.
SHAPE = {
    "vocab_size": VOCABULARY,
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
MOE_SHAPE = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": 128, "norm_topk_prob": True}

SENTENCES = (
    "The river runs past the old mill",
    "Count to five: one, two,",
    "A list of common fruit starts with",
    "Winter nights are",
)

# Paths in the environment count from where pytest started, and the suites move into a scratch folder.
_STARTING_FOLDER = Path.cwd()


@dataclass(frozen=True)
class Model:
    folder: str
    dtype: str
    prompts: list[list[int]]

    def settings(self, **more: Any) -> dict[str, Any]:
        small = {"max_model_len": 128, "max_num_seqs": 4, "max_num_batched_tokens": 128, "num_gpu_blocks_override": 32}
        return engine_settings(dtype=self.dtype, **small, **more)


def moe_model(scratch: Path) -> Model:
    return _real(MOE_VARIABLE) or _generated(scratch / "moe", transformers.Qwen3MoeConfig(**SHAPE, **MOE_SHAPE))


def dense_model(scratch: Path) -> Model:
    return _real(DENSE_VARIABLE) or _generated(scratch / "dense", transformers.Qwen3Config(**SHAPE))


def _generated(folder: Path, config: Any) -> Model:
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    if isinstance(config, transformers.Qwen3MoeConfig):
        _keep_routing_clear_of_ties(network.model)
    network.half().save_pretrained(folder)
    words = Tokenizer(models.WordLevel({f"w{number}": number for number in range(VOCABULARY)}, unk_token="w1"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w0", unk_token="w1").save_pretrained(folder)
    prompts = [torch.randint(2, VOCABULARY, (length,)).tolist() for length in (3, 5, 2, 4)]
    return Model(str(folder), "float16", prompts)


def _keep_routing_clear_of_ties(network: Any) -> None:
    """At a near-tie, rounding picks another expert than the reference does, and a right token would look wrong.

    So routers read only the first few channels, which hold a ranking of the experts for each token and which no
    layer writes to.
    """
    rankings = torch.stack([torch.randperm(EXPERTS) for _ in range(VOCABULARY)])
    network.embed_tokens.weight[:, :EXPERTS] = 0.25 * (rankings - EXPERTS / 2)
    for layer in network.layers:
        layer.self_attn.o_proj.weight[:EXPERTS] = 0
        layer.mlp.experts.down_proj[:, :EXPERTS] = 0
        layer.mlp.gate.weight.zero_()
        layer.mlp.gate.weight[:, :EXPERTS] = 2 * torch.eye(EXPERTS)[torch.randperm(EXPERTS)]


def _real(variable: str) -> Model | None:
    if not (name := os.environ.get(variable)):
        return None
    folder = _STARTING_FOLDER / os.path.expanduser(name)
    path = str(folder) if folder.is_dir() else _snapshot(name, variable)
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    is_float16 = transformers.AutoConfig.from_pretrained(path).dtype == torch.float16
    return Model(path, "float16" if is_float16 else "bfloat16", [tokenizer.encode(text) for text in SENTENCES])


def _snapshot(name: str, variable: str) -> str:
    """Fetched once, here, so that the engines and the reference are sure to read the same files."""
    import huggingface_hub

    is_offline = huggingface_hub.constants.HF_HUB_OFFLINE
    try:
        if os.environ.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true"):
            import modelscope

            return str(modelscope.snapshot_download(name, local_files_only=is_offline))
        wanted = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
        return str(huggingface_hub.snapshot_download(name, allow_patterns=wanted, local_files_only=is_offline))
    except Exception as error:
        cure = " Offline mode is on: download it first, or set HF_HUB_OFFLINE=0." if is_offline else ""
        raise LookupError(f"{variable} is {name!r}, which is no folder and can't be fetched.{cure} {error}") from None
