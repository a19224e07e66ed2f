"""Attention over chosen blocks equals torch's attention over the keys of those blocks."""

import torch
from torch_npu.ops.block_sparse_attention import sparse_attention_score


def test_each_query_reads_its_chosen_blocks_up_to_its_own_position():
    torch.manual_seed(0)
    size = 128
    query = torch.randn(3, 4, 8)
    key = torch.randn(5, size, 2, 8)
    value = torch.randn(5, size, 2, 8)
    block_table = torch.tensor([[3, 0, 4], [1, 2, 2]], dtype=torch.int32)
    requests = [0, 0, 1]
    positions = [258, 259, 4]
    choices = torch.tensor([[[2, 0], [1, 2], [0, -1]], [[1, 2], [2, 0], [0, -1]]], dtype=torch.int32)
    choice_counts = torch.tensor([[2, 2, 1], [2, 1, 1]], dtype=torch.int32)
    value[1, 5:] = torch.nan

    # Not every release of vllm-ascend declares the op, so this calls its function.
    result = sparse_attention_score(
        query,
        key,
        value,
        choices,
        block_table,
        select_num_idx=choice_counts,
        actual_seq_lengths=torch.tensor([2, 1], dtype=torch.int32),
        actual_seq_lengths_kv=torch.tensor([260, 5], dtype=torch.int32),
        num_key_value_heads=2,
        scale_value=0.3,
        block_size=size,
        top_k=2,
    )

    for row, (request, position) in enumerate(zip(requests, positions, strict=True)):
        for head in range(4):
            chosen = choices[head // 2, row, : choice_counts[head // 2, row]].tolist()
            seen = torch.tensor([at for at in range(position + 1) if at // size in chosen])
            place = (block_table[request, seen // size], seen % size, head // 2)
            expected = torch.nn.functional.scaled_dot_product_attention(
                query[row, head][None], key[place], value[place], scale=0.3
            )
            torch.testing.assert_close(result[row, head], expected[0])
