"""Change random weights so that rounding seldom decides a token or an expert.

Many tests demand that two configurations give the same greedy tokens. With random weights every token is a close race
among thousands, and one rounding error in a few hundred steps parts the two texts. A trained model is sure of most of
its tokens. To make a tiny one so, we reserve the first channels of its hidden state: the embedding sets them and no
layer writes to them, so they depend on the current token alone. They decide what may come next, and which experts run.
The other channels, which carry the context, choose among the tokens that may come next.
"""

import re

import torch
from torch import Tensor

from cardlane.tiny_models.checkpoint import Checkpoint
from cardlane.tiny_models.stages import STAGES, next_stage, stage_tokens

MOST_EXPERTS = 16
RESERVED_CHANNELS = STAGES + MOST_EXPERTS

# About the size of an embedding's other values, so that a fixed int8 scale suits the reserved channels too.
STAGE_MARK = 0.125
RANK_STEP = 0.03125
# With these, a token of a wrong stage loses some tens of logits, and two experts lie about half a logit apart.
WRONG_STAGE_WEIGHT = -512.0
ROUTER_WEIGHT = 16.0

WRITER = re.compile(r"\.(o_proj|out_proj|down_proj)(\.weight|\.bias|_bias|)$")
ROUTER = re.compile(r"\.(gate|router|router\.proj)\.weight$")


def avoid_ties(checkpoint: Checkpoint, vocabulary: dict[str, int]) -> None:
    """Reserve the channels in a decoder whose weights are named as in Llama. Leave any other model as it is."""
    weights = checkpoint.text_weights()
    embeddings = [weight for name, weight in weights.items() if name.endswith("embed_tokens.weight")]
    writers = [weight for name, weight in weights.items() if WRITER.search(name)]
    if len(embeddings) != 1 or not any("down_proj" in name for name in weights):
        return
    embedding = embeddings[0]
    hidden_size = embedding.shape[1]
    if hidden_size < 2 * RESERVED_CHANNELS:
        return

    embedding[:, :RESERVED_CHANNELS] = 0
    for weight in writers:
        _mute_reserved_channels(weight, hidden_size)
    _rank_experts(embedding, [weight for name, weight in weights.items() if ROUTER.search(name)])
    if "lm_head.weight" in weights:
        _order_stages(embedding, weights["lm_head.weight"], vocabulary)
    else:
        # Where the embedding is the head too, a strong one would make the model repeat its last token for ever.
        embedding /= 8


def _mute_reserved_channels(weight: Tensor, hidden_size: int) -> None:
    # The output's axis is the first for one layer. Families differ in where they put it for a stack of experts.
    output_axis = list(weight.shape).index(hidden_size)
    weight.narrow(output_axis, 0, RESERVED_CHANNELS).zero_()


def _rank_experts(embedding: Tensor, routers: list[Tensor]) -> None:
    """Give each token a ranking of the experts, and let each router read it in an order of its own."""
    if not routers or len(routers[0]) > MOST_EXPERTS:
        return
    experts = len(routers[0])
    channels = slice(STAGES, STAGES + experts)
    ranks = torch.rand(len(embedding), experts).argsort(dim=1)
    embedding[:, channels] = RANK_STEP * (ranks - experts // 2)
    for router in routers:
        router.zero_()
        router[:, channels] = ROUTER_WEIGHT * torch.eye(experts)[torch.randperm(experts)]


def _order_stages(embedding: Tensor, head: Tensor, vocabulary: dict[str, int]) -> None:
    """Mark each token's stage in the embedding, and let the head hold back all tokens but those of the next stage.

    The allowed tokens get exactly nothing added. A bonus would make their logits large, where bfloat16 is coarse.
    """
    head[:, :RESERVED_CHANNELS] = 0
    head[:, :STAGES] = WRONG_STAGE_WEIGHT
    embedding[:, 0] = STAGE_MARK
    for stage in range(STAGES):
        members = [vocabulary[token] for token in stage_tokens(stage)]
        embedding[members, 0] = 0
        embedding[members, stage] = STAGE_MARK
        followers = [vocabulary[token] for token in stage_tokens(next_stage(stage))]
        head[followers, stage] = 0
