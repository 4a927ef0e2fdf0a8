"""Where a network without pre-training starts.

To tell which CpGs are methylated, it must know each CpG by the bases around it and multiply that by its state. Neither
helps without the other, so from BERT's usual random weights no gradient leads there. These weights give it the bases.
The network is the paper's, and every weight still trains.
"""

import numpy as np
import torch
from torch import nn
from transformers import BertModel

from methylume.published.mate_windows import NO_CALL

_FREQUENCIES = np.geomspace(2.5, 0.2, 8)
"""In radians a base. Their waves are in phase nowhere else within a segment."""
_EMBEDDING_SCALE = 0.2
"""Ten times BERT's. Embeddings are normalised, so this only keeps the first, aimless steps from washing them out."""


@torch.no_grad()
def attend_to_neighbours(encoder: BertModel) -> None:
    """Set the first layer's heads to read the 3-mers 3 bases on, 3 back, 6 on, and so forth."""
    embeddings, layer, config = encoder.embeddings, encoder.encoder.layer[0], encoder.config
    width, waves = config.hidden_size, 2 * len(_FREQUENCIES)
    # The first dimensions hold the position alone, as waves, and the others the token and its state.
    for table in (embeddings.word_embeddings, embeddings.token_type_embeddings):
        table.weight.normal_(0, _EMBEDDING_SCALE)[:, :waves] = 0
    embeddings.token_type_embeddings.weight[NO_CALL] = 0
    phase = torch.tensor(np.outer(np.arange(config.max_position_embeddings), _FREQUENCIES))
    loudness = _EMBEDDING_SCALE * (width / waves) ** 0.5
    embeddings.position_embeddings.weight.zero_()[:, :waves] = loudness * torch.cat([phase.sin(), phase.cos()], dim=1)

    attention, heads = layer.attention.self, config.num_attention_heads
    query, key = (part.weight.zero_().view(heads, -1, width) for part in (attention.query, attention.key))
    sharpness = (width / heads) ** 0.25 * (64 / width) ** 0.5
    for head in range(heads):
        # A query is the position's waves, turned to where they stand at the neighbour. A key is the waves as they are.
        turn = torch.tensor(_FREQUENCIES * 3 * (1 + head // 2) * (-1) ** head)
        cos, sin = turn.cos().diag(), turn.sin().diag()
        query[head, :waves, :waves] = sharpness * torch.cat([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)])
        key[head, :waves, :waves] = sharpness * torch.eye(waves)
    # These pass on what the heads read at its full size. At BERT's scale it would be a few percent of the token.
    for linear in (attention.value, layer.attention.output.dense, layer.intermediate.dense):
        linear.weight.normal_(0, width**-0.5)
    attention.value.weight[:, :waves] = 0


@torch.no_grad()
def pass_through_later_layers(encoder: BertModel) -> None:
    """They then add nothing until they have learned something. At random, they would bury what the first one reads."""
    for layer in encoder.encoder.layer[1:]:
        layer.attention.output.dense.weight.zero_()
        layer.output.dense.weight.zero_()


@torch.no_grad()
def read_all_places_alike(head: nn.Sequential, width: int) -> None:
    """Give every token the first one's weights in the head, so that a CpG counts the same wherever it is in a read."""
    first, last = head[0], head[-1]
    assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
    by_token = first.weight.view(first.out_features, -1, width + 1)[..., :width]  # the last input is the region's
    by_token[:] = by_token[:, :1].clone()
    last.weight *= 0.1  # or the quickest gain would be to silence the encoder
