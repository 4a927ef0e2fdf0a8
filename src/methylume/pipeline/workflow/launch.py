"""Starting Snakemake, and bringing back what it made."""

import importlib.util
import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import files
from methylume.formats.groups import read_groups
from methylume.formats.sheet import Sample, Samples, read_samples
from methylume.genome.reads import Reads
from methylume.learning import model_folder
from methylume.options import EstimateOptions, MarkerOptions, Method, NetworkOptions, ReadOptions, StrPath
from methylume.parallel import thread_count
from methylume.pipeline.deconvolve import list_samples
from methylume.pipeline.outcomes import OUTDATED, OUTPUTS, RUN
from methylume.pipeline.report import report
from methylume.pipeline.train import check_method
from methylume.pipeline.workflow.plan import Job, Plan
from methylume.progress import log, track

_WORK, _MODEL, _LOG = "methylume-work", "model", "snakemake.log"
_SECONDS_TO_STOP = 60


@dataclass(frozen=True, eq=False)
class Workflow:
    fractions: pd.DataFrame
    failures: dict[str, str]
    """Why each sample that has no numbers has none."""


def workflow(
    samples: Samples,
    cohort: Samples,
    out: StrPath,
    *,
    regions: StrPath | None = None,
    within: StrPath | None = None,
    reference: StrPath | None = None,
    method: Method = "compact",
    normal: str | None = None,
    controls: Samples | None = None,
    groups: StrPath | None = None,
    control_group: str | None = None,
    network_options: NetworkOptions | None = None,
    marker_options: MarkerOptions | None = None,
    read_options: ReadOptions | None = None,
    options: EstimateOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
    slurm: bool = False,
    profile: StrPath | None = None,
    jobs: int | None = None,
) -> Workflow:
    """`train` on `samples`, `deconvolve` the `cohort`, and `report`: here, on SLURM, or as a Snakemake `profile` says.

    A run that is repeated does only the jobs that are missing or have changed.
    """
    if importlib.util.find_spec("snakemake") is None:
        raise MethylumeError("the workflow needs Snakemake. In methylume's folder, run: pip install '.[cluster]'")
    network, work = network_options or NetworkOptions(), Path(out).absolute() / _WORK
    check_method(method, network)
    if network.pretrained and Path(network.pretrained).is_dir():
        network = replace(network, pretrained=_absolute(network.pretrained))
    files.check_outputs(out, OUTPUTS, [samples, cohort, controls, groups, regions, within])
    files.check_fresh_folder(Path(out) / _MODEL, model_folder.SETTINGS, model_folder.REGIONS)
    plan = Plan(
        references=_on_disk(read_samples(samples, labelled=True)),
        cohort=_on_disk(list_samples(cohort)),
        controls=[] if controls is None else _on_disk(list_samples(controls)),
        regions=_absolute(regions),
        within=_absolute(within),
        reference=_absolute(reference),
        method=method,
        normal=normal,
        groups=_absolute(groups),
        control_group=control_group,
        network_options=network,
        marker_options=marker_options or MarkerOptions(),
        read_options=read_options or ReadOptions(),
        options=options or EstimateOptions(),
        seed=seed,
        device=device,
    )
    if groups is not None:  # a mistake there should not wait for the last job
        read_groups(groups, [sample.name for sample in plan.cohort], control_group)
    design, executor = plan.design(1), _executor(slurm, profile, jobs, threads)
    design.describe()
    planned = plan.jobs(design)
    work.mkdir(parents=True, exist_ok=True)
    with files.locked(work, f"Waiting for another workflow in {out} to end.") as lock:
        plan.save(work, planned)
        _snakemake(work, planned, executor, lock)
        with files.new_files(Path(out) / _MODEL) as made:
            _copy(work / planned[-1].inputs[0], made)
        with files.new_files(out, OUTDATED) as made:
            _copy(work / planned[-1].output, made)
        about = json.loads((Path(out) / RUN).read_bytes())["samples"]
        failures = {name: own["error"] for name, own in about.items() if "error" in own}
        for name, error in failures.items():
            log.error("%s: %s", name, error)
        _forget(work, planned, plan, failures)
    return Workflow(report(out).fractions, failures)


def _absolute(path: StrPath | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


def _on_disk(samples: Sequence[Sample]) -> list[Sample]:
    if any(isinstance(sample.path, Reads) for sample in samples):
        raise UsageError("a workflow's samples must be files.")
    return [replace(sample, path=str(Path(str(sample.path)).absolute())) for sample in samples]


def _executor(slurm: bool, profile: StrPath | None, jobs: int | None, threads: int | None) -> list[str]:
    if profile is not None and not any(Path(profile).glob("*.yaml")):
        raise UsageError(f"{profile} is not a Snakemake profile: a folder with a config.yaml.")
    if slurm and not shutil.which("sbatch"):
        raise UsageError("--slurm needs SLURM's sbatch, which is not on the PATH here.")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}.")
    flags = [] if profile is None else ["--profile", str(Path(profile).absolute())]
    if slurm:
        flags += ["--executor", "slurm", "--latency-wait", "60", "--retries", "1"]
        flags += ["--slurm-init-seconds-before-status-checks", "10"]
        # The executor asks sacct how jobs ended, and on a cluster without accounting it would wait for ever.
        if shutil.which("sacct") and subprocess.run(["sacct", "--jobs", "1"], capture_output=True).returncode:
            flags += ["--slurm-status-command", "squeue"]
    if jobs or slurm:
        flags += ["--jobs", str(jobs or 100)]
    if not (slurm or profile) or threads:
        flags += ["--cores", str(thread_count(threads))]
    return flags


def _snakemake(work: Path, jobs: Sequence[Job], executor: list[str], lock: int) -> None:
    """The lock passes to Snakemake, which may outlive this process. Its own would outlive a kill."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(Path(__file__).with_name("Snakefile")), *executor]
    # An output that is there is whole, even if Snakemake was killed before it saw the job end.
    command += ["--nolock", "--ignore-incomplete", "--keep-going", "--rerun-triggers", "mtime"]
    missing = [job for job in jobs if not (work / job.output).exists()]
    log.info("%d of %d jobs to do. Snakemake writes its log to %s.", len(missing), len(jobs), work / _LOG)
    for job in missing:
        (work / "logs" / job.output).unlink(missing_ok=True)
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background starts deaf to it
    with (work / _LOG).open("wb") as file:
        process = subprocess.Popen(
            command, cwd=work, stdout=file, stderr=file, pass_fds=[lock], preexec_fn=interruptible
        )
    try:
        for job in track(_as_finished(process, work, missing), "jobs", len(missing)):
            for line in _messages(work, job):
                (log.warning if line.startswith("warning: ") else log.info)("%s", line.removeprefix("warning: "))
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)  # on which it cancels what it has submitted
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            process.kill()
    if process.returncode or not (work / jobs[-1].output).exists():
        errors = [
            line.removeprefix("error: ")
            for job in missing
            for line in _messages(work, job)
            if line.startswith("error: ")
        ]
        raise MethylumeError(
            f"{errors[0] if errors else 'the workflow did not finish.'} See {work / _LOG}. Finished jobs are kept for "
            "when the command is repeated."
        )


def _as_finished(process: subprocess.Popen[bytes], work: Path, waiting: Sequence[Job]) -> Iterator[Job]:
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        there = {
            f"{rule}/{path.name}"
            for rule in {job.output.partition("/")[0] for job in waiting}
            for path in (work / rule).glob("*")
        }
        yield from (job for job in waiting if job.output in there)
        waiting = [job for job in waiting if job.output not in there]


def _messages(work: Path, job: Job) -> list[str]:
    path = work / "logs" / job.output
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def _copy(folder: Path, to: Path) -> None:
    for path in folder.glob("[!.]*"):
        shutil.copyfile(path, to / path.name)


def _forget(work: Path, jobs: Sequence[Job], plan: Plan, failures: dict[str, str]) -> None:
    """Remove the results of samples that failed, perhaps only this once, so that the next run tries them again."""
    failed = [job for job in jobs if job.output.startswith("deconvolve/") and plan.cohort[job.row].name in failures]
    for job in [jobs[-1], *failed] if failed else []:
        shutil.rmtree(work / job.output)
