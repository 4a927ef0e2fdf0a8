"""DISMIR's network (Li et al. 2021): convolutions and an LSTM over 66 bases of a read."""

import torch
from torch import nn
from torch.nn import functional

from methylume.learning.loop import Schedule
from methylume.published.mate_windows import Cutting, Windows

_MAX_EPOCHS, _MAX_STEPS = 150, 20_000


class Network(nn.Module):
    cutting = Cutting(width=66, min_calls=3, only_from=5)
    balanced = True
    """It trains on classes cut to one size, and its scores are used as they are."""
    small, batch = True, 128

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv1d(5, 100, 10), nn.ReLU(), nn.MaxPool1d(2), nn.Dropout(0.2))
        self.memory = nn.LSTM(100, 33, batch_first=True, bidirectional=True)
        self.rest = nn.Sequential(
            *(nn.Conv1d(66, 100, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Dropout(0.2), nn.Flatten()),
            *(nn.Linear(1300, 750), nn.ReLU(), nn.Dropout(0.2), nn.Linear(750, 300), nn.ReLU(), nn.Linear(300, 1)),
        )
        for name, weight in self.named_parameters():  # Keras's defaults, with which it was published
            (nn.init.xavier_uniform_ if "weight" in name else nn.init.zeros_)(weight)

    def schedule(self, windows: int, steps: int | None) -> Schedule:
        epoch = min(1 + windows // self.batch, 200)
        steps = steps or min(_MAX_EPOCHS * epoch, _MAX_STEPS)
        every = max(epoch, 10)
        return Schedule(steps, 0.05, decay=0, nesterov=True, validate_every=every, patience=10, half_precision=True)

    def forward(self, windows: Windows) -> torch.Tensor:
        codes, methylated = (
            torch.from_numpy(x).to(next(self.parameters()).device) for x in (windows.codes, windows.states == 1)
        )
        channels = torch.cat([functional.one_hot(codes.long(), 5)[..., :4], methylated[..., None]], dim=2).float()
        remembered, _ = self.memory(self.first(channels.mT).mT)
        return self.rest(remembered.mT)[:, 0].float()
