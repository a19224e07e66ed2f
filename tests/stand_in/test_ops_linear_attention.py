"""Linear attention, against transformers' own functions for Qwen3-Next and torch's convolution."""

import pytest
import torch
import torch_npu
from torch.testing import assert_close
from transformers.models.qwen3_next.modeling_qwen3_next import torch_recurrent_gated_delta_rule

pytestmark = pytest.mark.usefixtures("seeded")

KEY_HEADS = 2
HEADS = 4
KEY_WIDTH = 16
VALUE_WIDTH = 8
SCALE = KEY_WIDTH**-0.5


def make_tokens(count):
    return {
        "query": torch.randn(count, KEY_HEADS, KEY_WIDTH),
        "key": torch.nn.functional.normalize(torch.randn(count, KEY_HEADS, KEY_WIDTH), dim=-1),
        "value": torch.randn(count, HEADS, VALUE_WIDTH),
        "g": -0.1 * torch.rand(count, HEADS),
        "beta": torch.rand(count, HEADS),
    }


def on_device(tensors):
    return {name: tensor.npu() for name, tensor in tensors.items()}


def by_transformers(tokens, rows, state):
    """The output for these rows and the state after them. The ops keep a state as [head, value, key]."""
    query, key, value, g, beta = (tensor[None, rows] for tensor in tokens.values())
    query, key = (tensor.repeat_interleave(HEADS // KEY_HEADS, 2) for tensor in (query, key))
    output, last = torch_recurrent_gated_delta_rule(
        query, key, value, g=g, beta=beta, initial_state=state.mT[None], output_final_state=True
    )
    return output[0], last[0].mT


def test_the_chunked_rule_runs_prompts_from_their_states(run_and_replay):
    tokens = make_tokens(135)
    states = torch.randn(3, HEADS, VALUE_WIDTH, KEY_WIDTH)
    inputs = on_device({**tokens, "initial_state": states, "actual_seq_lengths": torch.tensor([130, 0, 5]).int()})
    output, last = run_and_replay(lambda: torch_npu.npu_chunk_gated_delta_rule(**inputs, scale=SCALE))
    assert_close((output[:130], last[0]), by_transformers(tokens, slice(130), states[0]))
    assert_close((output[130:], last[2]), by_transformers(tokens, slice(130, 135), states[2]))
    assert_close(last[1], states[1])


def test_the_recurrent_rule_resumes_from_the_last_accepted_token(extension):
    tokens = make_tokens(6)
    before = torch.randn(8, HEADS, VALUE_WIDTH, KEY_WIDTH)
    state = before.npu()
    layout = {
        "actual_seq_lengths": torch.tensor([1, 3, 0, 1]),
        "ssm_state_indices": torch.tensor([0, 5, 2, 7, 4, 0]),
        "num_accepted_tokens": torch.tensor([2, 0, 1]),
    }
    output = extension.npu_recurrent_gated_delta_rule(**on_device({**tokens, **layout}), state=state, scale=SCALE).cpu()
    expected = before.clone()
    for end, slot in ((2, 5), (3, 2), (4, 7)):
        drafted, expected[slot] = by_transformers(tokens, slice(1, end), before[2])
    plain, expected[4] = by_transformers(tokens, slice(4, 5), before[4])
    assert_close(output[1:5], torch.cat((drafted, plain)))
    assert_close(state.cpu(), expected)

    layout["num_accepted_tokens"][0] = 4
    with pytest.raises(NotImplementedError, match="num_accepted_tokens outside"):
        extension.npu_recurrent_gated_delta_rule(**on_device({**tokens, **layout}), state=state, scale=SCALE)


@pytest.mark.parametrize("suffix", ["", "_vllm"])
def test_the_two_chunk_steps_together_give_the_rule(extension, run_and_replay, suffix):
    tokens = make_tokens(13)
    states = torch.randn(2, HEADS, VALUE_WIDTH, KEY_WIDTH)
    query, key, value, g, beta = (tensor.transpose(0, 1).clone() for tensor in tokens.values())
    w = torch.empty(HEADS, 13, KEY_WIDTH)
    u = torch.empty_like(value)
    # What vllm-ascend's Triton kernels prepare: the WY form of each chunk.
    for chunk in (slice(0, 4), slice(4, 8), slice(8, 10), slice(10, 13)):
        g[:, chunk] = g[:, chunk].cumsum(-1)
        keys = key[:, chunk].repeat_interleave(HEADS // KEY_HEADS, 0)
        decays = (g[:, chunk, None] - g[:, None, chunk]).exp()
        overlaps = (beta[:, chunk, None] * (keys @ keys.mT) * decays).tril(-1)
        inverse = (torch.eye(overlaps.shape[-1]) + overlaps).inverse() * beta[:, None, chunk]
        w[:, chunk] = inverse @ (keys * g[:, chunk, None].exp())
        u[:, chunk] = inverse @ value[:, chunk]
    query, key, w, u, g = (tensor[None].npu() for tensor in (query, key, w, u, g))
    options = {"g": g, "chunk_size": 4, "cu_seqlens": [0, 10, 13], "chunk_indices": [0, 0, 0, 1, 0, 2, 1, 0]}
    initial_state = states.mT.npu()

    def run_both():
        h, corrections, last = getattr(extension, f"chunk_gated_delta_rule_fwd_h{suffix}")(
            key, w, u, initial_state=initial_state, output_final_state=True, **options
        )
        return getattr(extension, f"chunk_fwd_o{suffix}")(query, key, corrections, h, SCALE, **options), last

    output, last = run_and_replay(run_both)
    for request, rows in enumerate((slice(10), slice(10, 13))):
        found = (output[0, :, rows].transpose(0, 1), last[request].mT)
        assert_close(found, by_transformers(tokens, rows, states[request]))

    options["chunk_indices"] = [0, 0, 1, 0]
    with pytest.raises(NotImplementedError, match="chunk_indices"):
        run_both()


def test_the_convolution_continues_over_prefill_drafts_and_decode(extension):
    x = torch.randn(12, 6)
    weight = torch.randn(4, 6)
    bias = torch.randn(6)
    whole = torch.nn.functional.conv1d(x.T, weight.T[:, None], bias, padding=3, groups=6)
    expected = torch.nn.functional.silu(whole.T[:12])
    state = torch.full((3, 5, 6), 7.0).npu()

    def step(tokens, run_mode, resumes=None, accepted=None):
        """Run the tokens in cache line 1, and a padding request after them."""
        padded = torch.cat((tokens, torch.ones(1, 6))).npu()
        layout = [[0, len(tokens), len(padded)], [1, -1], resumes, accepted]
        layout = [values and torch.tensor(values).npu() for values in layout]
        output = torch.empty_like(padded)
        extension.npu_causal_conv1d_custom(output, padded, weight.npu(), state, bias.npu(), *layout, 1, -1, run_mode)
        return output.cpu()[:-1]

    assert_close(step(x[:2], 0, resumes=[False, False]), expected[:2])
    assert_close(step(x[2:6], 0, resumes=[True, False]), expected[2:6])
    assert_close(step(x[6:7], 1), expected[6:7])
    with_a_wrong_draft = torch.cat((x[7:9], torch.randn(1, 6)))
    assert_close(step(with_a_wrong_draft, 1, accepted=[1, 1])[:2], expected[7:9])
    assert_close(step(x[9:], 1, accepted=[2, 1]), expected[9:])
    assert state.cpu()[[0, 2]].unique().tolist() == [7]
    with pytest.raises(RuntimeError, match="num_accepted_tokens_opt is only for run_mode=1"):
        step(x, 0, accepted=[1, 1])
