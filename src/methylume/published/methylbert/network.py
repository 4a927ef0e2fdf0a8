"""MethylBERT's classifier (Jeong et al. 2025): is a read of its region's target?"""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from methylume.learning import devices
from methylume.learning.loop import Schedule
from methylume.published.mate_windows import Cutting, Windows
from methylume.published.methylbert import bert, starting_weights

TOKENS = 151
"""A start token and 150 more."""
_FOCAL_ALPHA, _FOCAL_GAMMA = 0.1, 2
_SMALL_PASSES, _SMALL_STEPS = 3, (200, 5000)
_READS_A_STEP = 256


class Network(nn.Module):
    cutting = Cutting(TOKENS, flanks_yield=True)  # so many bases have 149 3-mers, which leaves room for the end token
    balanced = pretrained = False

    def __init__(self, size: bert.Size, regions: int) -> None:
        super().__init__()
        self.size, self.small, self.batch = size, size.small, 16 if size.small else 32
        self.encoder = size.encoder()
        self.region = nn.Embedding(regions, TOKENS)
        self.dropout = nn.Dropout(self.encoder.config.hidden_dropout_prob)
        self.head = nn.Sequential(
            nn.Linear(TOKENS * (size.hidden_size + 1), TOKENS),
            nn.Dropout(0.05),
            nn.ReLU(),
            nn.LayerNorm(TOKENS),
            nn.Linear(TOKENS, 2),
        )

    def schedule(self, windows: int, steps: int | None) -> Schedule:
        """At the paper's sizes, its own: a step takes 256 reads."""
        steps = steps or (int(np.clip(_SMALL_PASSES * windows // self.batch, *_SMALL_STEPS)) if self.small else 600)
        schedule = Schedule(steps, 4e-4, steps // 10, steps // 5, validate_every=-(-steps // 20), patience=8)
        # Adam moves every weight by about the rate, and a unit of the head adds up those of all the tokens.
        if self.small:
            return replace(schedule, learning_rate=2e-3, decay=steps * 7 // 10, relative_rates={"head.0.weight": 0.02})
        schedule = replace(schedule, accumulate=_READS_A_STEP // self.batch, half_precision=True)
        if self.pretrained:
            return schedule
        # What the later layers change adds up likewise.
        later = [name for name, _ in self.named_parameters() if ".layer." in name and ".layer.0." not in name]
        rates = dict.fromkeys(later, 1 / self.size.num_hidden_layers) | {"head.0.weight": 0.01}
        return replace(schedule, learning_rate=2e-4, relative_rates=rates)

    def start_from(self, pretrained: dict[str, torch.Tensor] | None, device: torch.device) -> None:
        self.pretrained = bool(pretrained)
        if pretrained:
            self.encoder.load_state_dict(pretrained)
        else:
            starting_weights.attend_to_neighbours(self.encoder)
            starting_weights.pass_through_later_layers(self.encoder)
        if self.small or not pretrained:
            starting_weights.read_all_places_alike(self.head, self.size.hidden_size)
        if not self.small:
            needed = self.size.training_bytes(self.batch * TOKENS)
            self.batch *= devices.batches_at_once(device, needed, _READS_A_STEP // self.batch)

    def forward(self, windows: Windows) -> torch.Tensor:
        """The log-odds of the target."""
        return self.from_tokens(*self.inputs(windows))

    def inputs(self, windows: Windows) -> list[torch.Tensor]:
        """The tokens, their states, and the regions."""
        tokens = bert.framed(bert.three_mers(windows.codes), windows.length - 2)
        return [
            torch.from_numpy(np.ascontiguousarray(values)).to(self.region.weight.device, non_blocking=True)
            for values in (tokens, windows.states, windows.region)
        ]

    def in_float16(self) -> Network:
        """A copy for scoring on a GPU. It is as fast as bfloat16 there, with a tenth of the error."""
        network = copy.deepcopy(self)
        network.encoder.half()
        return network

    def from_tokens(self, tokens: torch.Tensor, states: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
        # As published there is no attention mask, and the head reads the padding too.
        return self.from_encoded(self.dropout(self.encoder(tokens, token_type_ids=states).last_hidden_state), region)

    def from_encoded(self, encoded: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
        with torch.autocast(region.device.type, enabled=False):  # half precision would blur a sum over all the tokens
            logits = self.head(torch.cat([encoded.float(), self.region(region)[..., None]], dim=2).flatten(1))
        return logits[:, 1] - logits[:, 0]


def focal_loss(log_odds: torch.Tensor, is_target: torch.Tensor) -> torch.Tensor:
    """Eq. 18, with log(1 - p) in its second branch as in the work that it cites."""
    entropy = functional.binary_cross_entropy_with_logits(log_odds, is_target, reduction="none")
    alpha = _FOCAL_ALPHA * is_target + (1 - _FOCAL_ALPHA) * (1 - is_target)
    return (alpha * (1 - torch.exp(-entropy)) ** _FOCAL_GAMMA * entropy).mean()
