"""Cell types of DNA fragments, and tumour fractions with intervals, from methylation sequencing.

Names load on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from methylume.errors import MethylumeError as MethylumeError
from methylume.options import EstimateOptions as EstimateOptions
from methylume.options import MarkerOptions as MarkerOptions
from methylume.options import NetworkOptions as NetworkOptions
from methylume.options import ReadOptions as ReadOptions
from methylume.options import SiteFilter as SiteFilter
from methylume.options import SiteOptions as SiteOptions

if TYPE_CHECKING:
    from methylume.formats.region_table import read_regions as read_regions
    from methylume.formats.sheet import Sample as Sample
    from methylume.formats.site_table import read_sites as read_sites
    from methylume.genome.reads import Reads as Reads
    from methylume.pipeline.benchmark import benchmark as benchmark
    from methylume.pipeline.classify import classify as classify
    from methylume.pipeline.deconvolve import deconvolve as deconvolve
    from methylume.pipeline.demo import demo as demo
    from methylume.pipeline.extract import extract as extract
    from methylume.pipeline.extract import read as read
    from methylume.pipeline.markers import markers as markers
    from methylume.pipeline.model import Model as Model
    from methylume.pipeline.pileup import pileup as pileup
    from methylume.pipeline.pretrain import pretrain as pretrain
    from methylume.pipeline.report import report as report
    from methylume.pipeline.simulate import simulate_mixture as simulate_mixture
    from methylume.pipeline.simulate import simulate_reads as simulate_reads
    from methylume.pipeline.sites.compare import compare_sites as compare_sites
    from methylume.pipeline.sites.evaluate import evaluate_sites as evaluate_sites
    from methylume.pipeline.sites.model import SiteModel as SiteModel
    from methylume.pipeline.sites.predict import predict_sites as predict_sites
    from methylume.pipeline.sites.predict import write_predicted_sites as write_predicted_sites
    from methylume.pipeline.sites.train import train_sites as train_sites
    from methylume.pipeline.train import train as train
    from methylume.pipeline.workflow.launch import workflow as workflow

__version__ = "0.2.0"

_MODULES = {
    **{
        name: f"pipeline.{name}"
        for name in ("benchmark", "pretrain", "classify", "deconvolve", "demo", "extract", "markers", "pileup", "train")
    },
    **{f"{name}_sites": f"pipeline.sites.{name}" for name in ("train", "predict", "evaluate", "compare")},
    "write_predicted_sites": "pipeline.sites.predict",
    "SiteModel": "pipeline.sites.model",
    "report": "pipeline.report",
    "workflow": "pipeline.workflow.launch",
    "read": "pipeline.extract",
    "simulate_mixture": "pipeline.simulate",
    "simulate_reads": "pipeline.simulate",
    "Model": "pipeline.model",
    "Reads": "genome.reads",
    "Sample": "formats.sheet",
    "read_regions": "formats.region_table",
    "read_sites": "formats.site_table",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'methylume' has no attribute '{name}'")
    return getattr(import_module(f"methylume.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_MODULES, "MethylumeError", *(name for name in globals() if name.endswith(("Options", "Filter")))])
