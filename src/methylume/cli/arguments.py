"""Each option, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import methylume
from methylume.options import (
    Estimator,
    MarkerOptions,
    Method,
    NetworkOptions,
    ReadOptions,
    RegionFormat,
    SiteFilter,
    SiteOptions,
)

File = Annotated[
    Path, Argument(help="BAM, CRAM, SAM, pat, epiread, a MethylBERT table or .reads.parquet.", metavar="FILE")
]
Sheet = Annotated[
    Path, Argument(help="A sheet with path and label, and optionally sample, donor and purity.", metavar="SAMPLES")
]
Reference = Annotated[Path | None, Option(help="The genome's FASTA. Needed where a file cannot be called without it.")]
NeededReference = Annotated[Path, Option(help="The genome's FASTA.")]
ModelFolder = Annotated[Path, Option(help="A folder that train wrote.")]
Classifier = Annotated[Method, Option(help="The classifier.")]
Controls = Annotated[Path | None, Option(help="A sheet of healthy samples of the same assay.")]
EstimatorName = Annotated[Estimator, Option(help="Ours, or a published one, which gives no intervals.")]
Unknown = Annotated[bool, Option("--unknown", help="Add a class for cell types that the references lack.")]
Groups = Annotated[Path | None, Option(help="A table of sample and group, such as the stage.")]
ControlGroup = Annotated[str | None, Option(help="The group to compare with, where its name does not tell.")]
Regions = Annotated[Path | None, Option(help="BED, or a DSS, metilene, dmrseq or wgbstools table.")]
RegionsFormat = Annotated[
    RegionFormat, Option("--format", help="The layout of --regions, where it has no header to tell.")
]
Within = Annotated[Path | None, Option(help="Keep markers to these regions, such as a targeted panel's.")]
Normal = Annotated[str | None, Option(help="The label of the normal class, where its name does not tell.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(help="Defaults to the cores that the process may use.")]
Device = Annotated[str | None, Option(help="cpu or cuda. Defaults to a GPU if there is one.")]

_HELP: dict[type, tuple[str, dict[str, str]]] = {
    ReadOptions: (
        "Reading",
        {
            "chemistry": "Only TAPS and 5-Base must be named.",
            "min_mapq": "Drop alignments of lower mapping quality.",
            "min_base_quality": "Drop calls on bases of lower quality.",
            "min_confidence": "Drop MM/ML calls whose likelier state is less probable than this.",
            "max_unconverted": "Drop fragments with a read that has more unconverted cytosines outside CpGs.",
            "duplicates": "auto also removes unflagged PCR copies; ends keeps one fragment for each pair of ends.",
            "trim": "auto (the default, except in pileup), none, N, or the start and end of read 1 and of "
            "read 2: 0,0,10,0.",
        },
    ),
    NetworkOptions: (
        "methylbert and dismir",
        {
            "preset": "small trains on a laptop; the others are the paper's, by layers, and want a GPU.",
            "pretrained": "A folder that pretrain wrote, or a Hugging Face name.",
            "steps": "Of training. The default depends on the network.",
        },
    ),
    SiteFilter: (
        "Sites",
        {
            "min_coverage": "Leave out sites with fewer reads, where the table has counts.",
            "contigs": "Only these, separated by commas.",
            "site_format": "The layout of the tables, where it cannot be told.",
        },
    ),
    SiteOptions: (
        "Training",
        {
            "window": "The bases around a CpG whose motifs are counted.",
            "split": "Hold out 30% of the blocks, 30% of the sites at random (optimistic), or nothing.",
            "block_size": "In bp.",
            "steps": "The most for each network. Defaults to 25 epochs, between 200 and 2,000 steps.",
            "learning_rate": "Of the paper's classifiers.",
            "augment": "With the GAN: generated training sites for each real one.",
            "pretrained": "For the ResNet: a folder, or a Hugging Face name such as microsoft/resnet-50.",
            "motifs": "A file of motifs, in place of the paper's nine hexamers.",
        },
    ),
    MarkerOptions: (
        "Finding markers",
        {
            "top": "Markers for each class; 0 keeps all.",
            "delta": "The difference in methylation that a CpG must exceed.",
            "p_threshold": "A CpG is significant below this chance of differing by less than delta.",
            "min_cpgs": "A region must have more CpGs than this.",
            "min_length": "A region must be longer than this, in bp.",
            "merge": "Join significant runs within this many bp.",
            "smoothing_span": "The window in which methylation is averaged, in bp.",
            "direction": "balanced takes half hyper- and half hypomethylated regions.",
            "rank": "By area statistic, or by how well single reads separate. auto is reads where there are any.",
            "sex_chromosomes": "Allow markers on X and Y.",
            "site_format": "The layout of site tables, where it cannot be told.",
        },
    ),
}


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's parameters that are groups of settings into one option for each field."""
    parameters = inspect.signature(command).parameters
    groups = {name: parameter.annotation for name, parameter in parameters.items() if parameter.annotation in _HELP}
    spread = [parameter for name, parameter in parameters.items() if name not in groups]

    def own_fields(group: Any) -> list[Field[Any]]:
        """A command that takes several of a setting has an option of its own for that."""
        return [field for field in fields(group) if f"{field.name}s" not in parameters]

    for group in groups.values():
        panel, helps = _HELP[group]
        for field in own_fields(group):
            flag = (
                "--format"
                if field.name == "site_format" and "regions_format" not in parameters
                else f"--{field.name.replace('_', '-')}"
            )
            option = Option(flag, help=helps[field.name], rich_help_panel=panel)
            annotation = Annotated[field.type, option]  # type: ignore[name-defined]
            spread.append(
                inspect.Parameter(
                    field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
                )
            )

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        built = {
            name: group(**{field.name: given.pop(field.name) for field in own_fields(group)})
            for name, group in groups.items()
        }
        command(**given, **built)

    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return gathered


def regions_in(path: Path | None, format: RegionFormat) -> Any:
    return path if path is None or format == "auto" else methylume.read_regions(path, format)


def names_in(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in given or () for name in names.split(","))
