"""The UNet paper's pipeline: motif counts, K-best, a selector and a classifier."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from methylume.learning import batches, devices, loop
from methylume.options import SiteOptions
from methylume.parallel import Compute
from methylume.sites import motifs
from methylume.sites.predictor import Fitted, Training
from methylume.sites.unet import networks
from methylume.sites.unet.selectors import SELECTORS, Adversarial
from methylume.sites.windows import Stretch
lazy from methylume.sites.unet.resnet import ResNet, Size, load_pretrained

_BATCH, _EPOCHS, _MAX_STEPS, _VALIDATIONS = 128, 25, 2000, 20
_MAX_VALIDATION_SITES, _MAX_NEIGHBOURS_KEPT = 3000, 50_000
_NEIGHBOURS = (5, 15, 45, 135)
_CLASSIFIERS: dict[str, Callable[[int], nn.Module]] = {
    "unet": networks.UNet,
    "cnn": networks.convolutional,
    "ffnn": networks.feed_forward,
}


class Network(nn.Module):
    def __init__(self, method: str, resnet: Sequence[int]) -> None:
        super().__init__()
        classifier, selector = method.split("-")
        self.selector = SELECTORS[selector]()
        if classifier == "resnet":
            self.classifier: Any = ResNet(self.selector.width, Size(resnet[0], tuple(resnet[1:])))
        else:
            self.classifier = _CLASSIFIERS[classifier](self.selector.width)


def _in_batches(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([function(part).float() for part in values.split(_BATCH if values.is_cpu else 8192)])


def _votes(hidden: Tensor, known: Tensor, methylated: Tensor, most: int) -> Tensor:
    """[sites, most]: the classes of the nearest known sites, by Euclidean distance, the nearest first."""
    return _in_batches(lambda part: methylated[torch.cdist(part, known).topk(most, largest=False).indices], hidden)


@dataclass(frozen=True, eq=False)
class Published:
    counter: motifs.Counter
    network: Network
    stored: dict[str, np.ndarray]
    """The counts' `mean` and `scale`, the ResNet's size, and any `known` sites for nearest neighbours."""

    def probabilities(self, stretch: Stretch, compute: Compute) -> np.ndarray:
        device = devices.choose(compute.device)
        with devices.threads(1), devices.repeatable(device):
            return self.of_counts(torch.tensor(self.standardised(self.counter(stretch)), device=device))

    def standardised(self, counts: np.ndarray) -> np.ndarray:
        return (counts - self.stored["mean"]) / self.stored["scale"]

    def of_counts(self, counts: Tensor) -> np.ndarray:
        network = self.network.to(counts.device)
        features = _in_batches(network.selector, counts)
        if "known" not in self.stored:
            return _in_batches(network.classifier, features)[:, 0].sigmoid().cpu().numpy()
        known, truth = (torch.tensor(self.stored[name], device=counts.device) for name in ("known", "known_methylated"))
        votes = _votes(_in_batches(network.classifier[:-1], features), known, truth, self.stored["neighbours"].item())
        return votes.mean(dim=1).cpu().numpy()

    def arrays(self) -> dict[str, np.ndarray]:
        listed = np.frombuffer(" ".join(self.counter.motifs).encode(), np.uint8)
        return self.stored | {"motifs": listed} | devices.weights_of(self.network)

    @classmethod
    def restore(cls, method: str, window: int, arrays: dict[str, np.ndarray]) -> Published:
        with devices.seeded(0):
            network = devices.with_weights(Network(method, arrays["resnet"].tolist()), arrays)
        stored = {name: values for name, values in arrays.items() if not name.startswith("network.")}
        return cls(motifs.Counter(arrays["motifs"].tobytes().decode().split(), window), network, stored)


def fit(
    method: str, training: Training, options: SiteOptions, long_motifs: Sequence[str], seed: int, compute: Compute
) -> Fitted:
    """One fold's held-out sites decide when each network stops."""
    rng, device, (rows, held_out) = np.random.default_rng(seed), devices.choose(compute.device), training.folds[0]
    size, weights = _resnet(method, options.pretrained)
    chosen = motifs.select(
        training.places.take(rows), training.methylated[rows], options.window, long_motifs, compute.threads
    )
    counter = motifs.Counter(chosen, options.window)
    raw = training.places.gather(counter, options.window, compute.threads)
    stored = {"mean": raw[rows].mean(axis=0), "scale": raw[rows].std(axis=0) + 1e-3, "resnet": np.array(size, np.int64)}
    some = rng.permutation(held_out)[:_MAX_VALIDATION_SITES]
    steps = options.steps or min(max(_EPOCHS * len(rows) // _BATCH, 200), _MAX_STEPS)

    def run(network: nn.Module, loss: Any, validate: Callable[[], float], rate: float, **more: Any) -> loop.History:
        schedule = loop.Schedule(steps, rate, steps // 50, validate_every=-(-steps // _VALIDATIONS), **more)
        return loop.fit(network, batches.shuffled(rows, _BATCH, rng), loss, validate, schedule)

    with devices.seeded(seed), devices.threads(compute.threads), devices.repeatable(device):
        model = Published(counter, Network(method, size).to(device), stored)
        selector, classifier = model.network.selector, model.network.classifier
        if weights:
            classifier.body.load_state_dict(weights)
        counts = torch.tensor(model.standardised(raw), device=device)
        truth = torch.tensor(training.methylated, dtype=torch.float32, device=device)
        run(
            selector,
            lambda batch: selector.loss(counts[batch], truth[batch]),
            lambda: selector.validation_loss(counts[some], truth[some]).item(),
            selector.learning_rate,
            patience=_VALIDATIONS if isinstance(selector, Adversarial) else 2,
        )
        if isinstance(selector, Adversarial) and (added := round(options.augment * len(rows))):
            labels = truth[rng.choice(rows, added)]
            rows = np.append(rows, len(truth) + np.arange(added))
            counts, truth = torch.cat([counts, _in_batches(selector.generate, labels)]), torch.cat([truth, labels])
        features, accuracy, losses = _in_batches(selector, counts), [], []

        def loss(odds: Tensor, batch: np.ndarray) -> Tensor:
            return functional.binary_cross_entropy_with_logits(odds[:, 0].float(), truth[batch])

        def validate() -> float:
            """The squared error. By log loss, a network that is too sure can lose to one that has learned nothing."""
            odds = _in_batches(classifier, features[some])
            accuracy.append(((odds[:, 0] >= 0) == truth[some]).float().mean().item())
            losses.append(loss(odds, some).item())
            return functional.mse_loss(odds[:, 0].sigmoid(), truth[some]).item()

        history = run(
            classifier,
            lambda batch: loss(classifier(features[batch]), batch),
            validate,
            options.learning_rate,
            half_precision=True,
        )
        choices = {"steps": history.best_step}
        if method.startswith("ffnn"):
            kept = rng.permutation(rows)[:_MAX_NEIGHBOURS_KEPT]
            stored |= _neighbours(_in_batches(classifier[:-1], features), truth, kept, some)
            choices["neighbours"] = stored["neighbours"].item()
        validated = np.full(len(training.methylated), np.nan)
        validated[some] = model.of_counts(counts[some])
        probed = counts[some[: 2 * _BATCH]].requires_grad_()
        (slopes,) = torch.autograd.grad(classifier(selector(probed)).sum(), probed)
    curves = asdict(history) | {"validation_loss": losses, "validation_accuracy": accuracy}
    return Fitted(model, validated, curves, dict(zip(chosen, slopes.mean(dim=0).tolist())), choices)


def _resnet(method: str, pretrained: str | None) -> tuple[list[int], dict[str, Tensor] | None]:
    if not method.startswith("resnet"):
        return [], None

    size, weights = load_pretrained(pretrained) if pretrained else (Size(), None)
    return [size.bottleneck, *size.depths], weights


def _neighbours(hidden: Tensor, truth: Tensor, known: np.ndarray, validating: np.ndarray) -> dict[str, np.ndarray]:
    """The known sites, and the number of them whose vote has the least squared error on the validating ones."""
    votes = _votes(hidden[validating], hidden[known], truth[known], min(_NEIGHBOURS[-1], len(known)))
    best = min(_NEIGHBOURS, key=lambda k: functional.mse_loss(votes[:, :k].mean(dim=1), truth[validating]).item())
    return {
        "known": hidden[known].cpu().numpy(),
        "known_methylated": truth[known].cpu().numpy(),
        "neighbours": np.array([min(best, len(known))]),
    }
