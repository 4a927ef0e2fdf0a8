"""Cell types of DNA fragments, and tumour fractions with intervals, from methylation sequencing."""

lazy from methylume.errors import MethylumeError
lazy from methylume.formats.region_table import read_regions
lazy from methylume.formats.sheet import Sample
lazy from methylume.formats.site_table import read_sites
lazy from methylume.genome.reads import Reads
lazy from methylume.models.model import Model
lazy from methylume.options import EstimateOptions, MarkerOptions, NetworkOptions, ReadOptions, SiteFilter, SiteOptions
lazy from methylume.pipeline.benchmark import benchmark
lazy from methylume.pipeline.classify import classify
lazy from methylume.pipeline.compare_sites import compare_sites
lazy from methylume.pipeline.deconvolve import deconvolve
lazy from methylume.pipeline.demo import demo
lazy from methylume.pipeline.evaluate_sites import evaluate_sites
lazy from methylume.pipeline.extract import extract
lazy from methylume.pipeline.impute_sites import impute_sites
lazy from methylume.pipeline.markers import markers
lazy from methylume.pipeline.monitor import monitor
lazy from methylume.pipeline.pileup import pileup
lazy from methylume.pipeline.plan import plan
lazy from methylume.pipeline.plot_composition import plot_composition
lazy from methylume.pipeline.plot_detection import plot_detection
lazy from methylume.pipeline.plot_fractions import plot_fractions
lazy from methylume.pipeline.plot_fragments import plot_fragments
lazy from methylume.pipeline.plot_groups import plot_groups
lazy from methylume.pipeline.plot_markers import plot_markers
lazy from methylume.pipeline.plot_roc import plot_roc
lazy from methylume.pipeline.plot_time_course import plot_time_course
lazy from methylume.pipeline.predict_sites import predict_sites
lazy from methylume.pipeline.pretrain import pretrain
lazy from methylume.pipeline.read import read
lazy from methylume.pipeline.report import report
lazy from methylume.pipeline.simulate_mixture import simulate_mixture
lazy from methylume.pipeline.simulate_reads import simulate_reads
lazy from methylume.pipeline.train import train
lazy from methylume.pipeline.train_sites import train_sites
lazy from methylume.pipeline.workflow import workflow
lazy from methylume.pipeline.write_predicted_sites import write_predicted_sites
lazy from methylume.sites.model import SiteModel

__version__ = "0.3.2"
__all__ = [
    "EstimateOptions",
    "MarkerOptions",
    "MethylumeError",
    "Model",
    "NetworkOptions",
    "ReadOptions",
    "Reads",
    "Sample",
    "SiteFilter",
    "SiteModel",
    "SiteOptions",
    "benchmark",
    "classify",
    "compare_sites",
    "deconvolve",
    "demo",
    "evaluate_sites",
    "extract",
    "impute_sites",
    "markers",
    "monitor",
    "pileup",
    "plan",
    "plot_composition",
    "plot_detection",
    "plot_fractions",
    "plot_fragments",
    "plot_groups",
    "plot_markers",
    "plot_roc",
    "plot_time_course",
    "predict_sites",
    "pretrain",
    "read",
    "read_regions",
    "read_sites",
    "report",
    "simulate_mixture",
    "simulate_reads",
    "train",
    "train_sites",
    "workflow",
    "write_predicted_sites",
]
