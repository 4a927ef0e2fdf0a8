"""Settings. The command line imports this at start-up, so it loads nothing heavy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, get_args, get_origin

from methylume import extras
from methylume.errors import UsageError

StrPath = str | os.PathLike[str]

Chemistry = Literal["auto", "bisulfite", "em-seq", "taps", "5-base", "modbam"]
Duplicates = Literal["auto", "flagged", "ends", "keep"]
Method = Literal["epialleles", "compact", "methylbert", "cancerdetector", "dismir", "hmm", "betabinomial"]
SEQUENCE_METHODS = ("methylbert", "dismir")
NETWORK_METHODS = ("compact", *SEQUENCE_METHODS)
Preset = Literal["small", "2l", "4l", "6l", "8l", "12l"]
Estimator = Literal["mixture", "skewness", "per-type", "cancerdetector", "uxm", "houseman", "celfie", "metdecode"]
ESTIMATORS_OF_COUNTS = ("houseman", "celfie", "metdecode")
Rank = Literal["auto", "area", "reads"]
Direction = Literal["both", "balanced", "hyper", "hypo"]
SiteFormat = Literal[
    "auto",
    "bismark-cov",
    "cpg-report",
    "bedmethyl",
    "modkit",
    "bedgraph",
    "methyldackel",
    "dss",
    "methylkit",
    "pb-cpg-tools",
    "biscuit",
    "deepcpg",
    "beta",
    "lbeta",
]
SiteMethod = Literal[
    "context",
    "unet-attention",
    "unet-autoencoder",
    "unet-gan",
    "cnn-attention",
    "cnn-autoencoder",
    "cnn-gan",
    "ffnn-attention",
    "ffnn-autoencoder",
    "ffnn-gan",
    "resnet-attention",
    "resnet-autoencoder",
    "resnet-gan",
]
Split = Literal["blocks", "random", "none"]
RegionFormat = Literal["auto", "bed", "dss", "metilene", "dmrseq", "wgbstools"]


def require_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise UsageError(f"{name} '{value}' is not one of: {', '.join(get_args(choices))}.")


def _require_choices(options: Any) -> None:
    for setting in fields(options):
        if get_origin(setting.type) is Literal:
            require_choice(setting.name, getattr(options, setting.name), setting.type)


def _require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UsageError(f"{name} must be between {low:g} and {high:g}, not {value:g}.")


def require_seed(seed: int) -> None:
    _require_within("seed", seed, 0, 2**32)


class Trim(NamedTuple):
    """Bases to ignore at each end of each mate, in the order of sequencing."""

    read1_start: int = 0
    read1_end: int = 0
    read2_start: int = 0
    read2_end: int = 0

    @classmethod
    def parse(cls, text: str) -> Trim:
        parts = text.replace(",", " ").replace(";", " ").split()
        if text.lower() == "none":
            return cls()
        if len(parts) not in (1, 4) or not all(part.isdecimal() and len(part) < 7 for part in parts):
            raise UsageError(
                f"trim '{text}' should be auto, none, one number for every end, or four numbers such as 0,0,10,0 "
                "(start and end of read 1, then of read 2)."
            )
        if len(parts) == 1:
            parts *= 4
        return cls(*map(int, parts))


@dataclass(frozen=True)
class ReadOptions:
    """How read files become fragments. `docs/inputs.md` explains each setting."""

    chemistry: Chemistry = "auto"
    min_mapq: int = 10
    min_base_quality: int = 5
    min_confidence: float = 0.67
    max_unconverted: int | None = None
    """None drops the molecules that plainly escaped conversion, except in `pileup`."""
    duplicates: Duplicates = "auto"
    trim: str | None = None
    """As `Trim.parse` takes it, or "auto". None leaves it to the command: auto, except in `pileup`."""

    def __post_init__(self) -> None:
        _require_choices(self)
        _require_within("min_mapq", self.min_mapq, 0, 255)
        _require_within("min_base_quality", self.min_base_quality, 0, 93)
        _require_within("min_confidence", self.min_confidence, 0.5, 1)
        _require_within("max_unconverted", self.max_unconverted or 0, 0, 1e9)
        if self.trim not in (None, "auto"):
            Trim.parse(str(self.trim))

    @property
    def inverted(self) -> bool:
        """Whether it is the methylated cytosines that read as T."""
        return self.chemistry in ("taps", "5-base")


@dataclass(frozen=True)
class MarkerOptions:
    """How markers are called and chosen. The thresholds are the MethylBERT paper's."""

    top: int = 100
    delta: float = 0.2
    p_threshold: float = 0.05
    min_cpgs: int = 4
    min_length: int = 50
    merge: int = 50
    smoothing_span: int = 500
    direction: Direction = "both"
    rank: Rank = "auto"
    sex_chromosomes: bool = False
    site_format: SiteFormat = "auto"
    min_coverage: int = 5
    """The least mean number of reads at a marker's CpGs, in every class. 0 also tests CpGs that a class lacks."""

    def __post_init__(self) -> None:
        _require_choices(self)
        _require_within("delta", self.delta, 0, 1)
        _require_within("p_threshold", self.p_threshold, 0, 1)
        for name in ("top", "min_cpgs", "min_length", "merge", "min_coverage"):
            _require_within(name, getattr(self, name), 0, 1e9)
        _require_within("smoothing_span", self.smoothing_span, 0, 10_000)


@dataclass(frozen=True)
class NetworkOptions:
    """How `methylbert` and `dismir` are trained."""

    preset: Preset = "small"
    pretrained: str | None = None
    """A folder or a Hugging Face name. Its size replaces the preset's."""
    steps: int | None = None

    def __post_init__(self) -> None:
        _require_choices(self)
        _require_within("steps", 1 if self.steps is None else self.steps, 1, 1e8)


@dataclass(frozen=True)
class SiteFilter:
    """Which rows of site tables are used."""

    min_coverage: int = 10
    contigs: str = ""
    """Separated by commas. Empty for all."""
    site_format: SiteFormat = "auto"

    def __post_init__(self) -> None:
        _require_choices(self)
        _require_within("min_coverage", self.min_coverage, 0, 1e9)


@dataclass(frozen=True)
class SiteOptions:
    """How a predictor of sites is trained. Those from `steps` on are for the UNet paper's methods."""

    window: int = 500
    split: Split = "blocks"
    block_size: int = 200_000
    steps: int | None = None
    learning_rate: float = 1e-3
    augment: float = 0.0
    pretrained: str | None = None
    motifs: str | None = None

    def __post_init__(self) -> None:
        _require_choices(self)
        _require_within("window", self.window, 6, 20_000)
        _require_within("block_size", self.block_size, 1000, 1e9)
        _require_within("steps", 1 if self.steps is None else self.steps, 1, 1e8)
        _require_within("learning_rate", self.learning_rate, 1e-7, 1)
        _require_within("augment", self.augment, 0, 10)


@dataclass(frozen=True)
class EstimateOptions:
    """How fractions are estimated."""

    estimator: Estimator = "mixture"
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    unknown: bool = False
    sex_chromosomes: bool = False
    """Whether an atlas's markers on X and Y are used."""
    full_regions: bool = False
    """Whether the table of regions has every class in every region, however large that makes it."""
    site_format: SiteFormat = "auto"

    def __post_init__(self) -> None:
        _require_choices(self)
        if self.unknown and self.estimator not in ("mixture", "celfie", "metdecode"):
            raise UsageError(f"the estimator '{self.estimator}' has no --unknown.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The keywords of `train`, as they travel inside the package."""

    regions: Any = None
    within: Any = None
    reference: StrPath | None = None
    atlas: StrPath | None = None
    manifest: StrPath | None = None
    method: Method = "epialleles"
    normal: str | None = None
    cancer: tuple[str, ...] = ()
    network: NetworkOptions = field(default_factory=NetworkOptions)
    markers: MarkerOptions = field(default_factory=MarkerOptions)
    reading: ReadOptions = field(default_factory=ReadOptions)
    seed: int = 0
    threads: int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        _require_choices(self)
        require_seed(self.seed)
        if self.method != "methylbert" and (self.network.pretrained or self.network.preset != "small"):
            raise UsageError("--pretrained and --preset belong to --method methylbert.")
        if self.method in NETWORK_METHODS:
            extras.require("networks", f"the method {self.method}")


def names_of(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names that may be given as a list, or separated by commas."""
    return tuple(
        name.strip() for names in ([given] if isinstance(given, str) else given or ()) for name in names.split(",")
    )
