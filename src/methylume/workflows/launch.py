"""Starting Snakemake, and bringing back what it made."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

lazy import yaml  # it comes with Snakemake

from methylume.cohorts.folder import RUN, output_folder
from methylume.errors import MethylumeError, UsageError
from methylume.formats import files
from methylume.models.model import FILES
from methylume.options import StrPath
from methylume.parallel import thread_count
from methylume.progress import log
from methylume.reporting.page import OF_TRAINING
from methylume.workflows.plan import Plan

MODEL = "model"
_WORK, _LOG = "methylume-work", "snakemake.log"
_SECONDS_TO_STOP = 60
_SLURM_DEFAULTS = {"jobs": 100, "retries": 1, "latency-wait": 60, "slurm-init-seconds-before-status-checks": 10}
_SYNONYMS = {"restart-times": "retries", "output-wait": "latency-wait"}
_PROFILE = re.compile(r"(?:config|profile)(?:\.v(\d+)\+)?\.yaml")
_PROGRESS = re.compile(r"\d+ of \d+ steps")


def run(plan: Plan, out: Path, executor: list[str]) -> dict[str, str]:
    """Do the jobs that are missing, and copy the model and the results to `out`. Returns why samples failed."""
    model = files.OutputFolder("workflow", out / MODEL, (*FILES, *OF_TRAINING))
    results = output_folder("workflow", out)
    study, work = plan.study(1), out.absolute() / _WORK
    study.describe()
    keys, waiting = plan.keys(study), f"Waiting for another workflow in {out} to end."
    work.mkdir(parents=True, exist_ok=True)
    with files.locked(work, waiting):
        with files.locked(work, waiting, "snakemake.lock"):  # a Snakemake may have outlived the command that began it
            plan.save(work, keys)
        _snakemake(work, [f"{rule}/{key}" for rule in keys for key in keys[rule]], executor)
        with model.writing() as made:
            _copy(work / "train" / keys["train"][0], made)
        with results.writing() as made:
            _copy(work / "summarise" / keys["summarise"][0], made)
        samples = json.loads((out / RUN).read_bytes())["samples"]
        failures = {name: about["error"] for name, about in samples.items() if "error" in about}
        # A sample may have failed only this once, so the next run tries it again.
        for sample, key in zip(plan.cohort, keys["deconvolve"]):
            if sample.name in failures:
                log.error("%s: %s", sample.name, failures[sample.name])
                shutil.rmtree(work / "deconvolve" / key)
        if failures:
            shutil.rmtree(work / "summarise" / keys["summarise"][0])
    return failures


def executor_flags(*, slurm: bool, profile: StrPath | None, jobs: int | None, threads: int | None) -> list[str]:
    if profile is not None and not any(Path(profile).glob("*.yaml")):
        raise UsageError(f"{profile} is not a Snakemake profile: a folder with a config.yaml.")
    if slurm and not shutil.which("sbatch"):
        raise UsageError("--slurm needs SLURM's sbatch, which is not on the PATH here.")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}.")
    flags = [] if profile is None else ["--profile", str(Path(profile).absolute())]
    chosen: dict[str, object] = {"jobs": jobs} if jobs else {}
    if slurm:
        defaults: dict[str, object] = dict(_SLURM_DEFAULTS)
        # The executor asks sacct how jobs ended, and on a cluster without accounting it would wait for ever.
        if shutil.which("sacct") and subprocess.run(["sacct", "--jobs", "1"], capture_output=True).returncode:
            defaults["slurm-status-command"] = "squeue"
        # Snakemake's command line overrules its profile, so only what the profile leaves open goes there.
        settled = _profile_settings(profile or os.environ.get("SNAKEMAKE_PROFILE"))
        chosen = {"executor": "slurm"} | {name: defaults[name] for name in defaults if name not in settled} | chosen
    for name, value in chosen.items():
        flags += [f"--{name}", str(value)]
    if not (slurm or profile) or threads:
        flags += ["--cores", str(thread_count(threads))]
    return flags


def _profile_settings(profile: StrPath | None) -> set[str]:
    """The names of the options that a profile sets."""
    if not profile:
        return set()

    # A profile may be given by its name, and may have a file for each version of Snakemake, of which the latest holds.
    folders = [Path(profile), *(place / "snakemake" / profile for place in (Path.home() / ".config", Path("/etc/xdg")))]
    folder = next((folder for folder in folders if folder.is_dir()), folders[0])
    versions = {path: int(found[1] or 0) for path in folder.glob("*.yaml") if (found := _PROFILE.fullmatch(path.name))}
    if not versions:
        return set()
    path = max(versions, key=versions.__getitem__)
    try:
        settings = dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is not a Snakemake profile: it must be YAML, with one option a line.") from error
    return {_SYNONYMS.get(name, name) for name, value in settings.items() if value is not None}


def _snakemake(work: Path, outputs: list[str], executor: list[str]) -> None:
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(Path(__file__).with_name("Snakefile")), *executor]
    # An output that is there is whole, even if Snakemake was killed before it saw the job end.
    command += ["--nolock", "--ignore-incomplete", "--keep-going", "--rerun-triggers", "mtime"]
    logs = [work / "logs" / output for output in outputs if not (work / output).exists()]
    log.info("%d of %d jobs to do. Snakemake writes its log to %s.", len(logs), len(outputs), work / _LOG)
    for path in logs:
        path.unlink(missing_ok=True)
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background starts deaf to it
    # It writes to a file and not to a pipe, so that it can finish its jobs if this process is killed.
    with (work / _LOG).open("wb") as file:
        process = subprocess.Popen(command, cwd=work, stdout=file, stderr=file, preexec_fn=interruptible)
    try:
        _show_progress(process, work / _LOG)
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)  # on which it cancels what it has submitted
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            process.kill()
    errors = []
    for line in (line for path in logs if path.exists() for line in path.read_text(errors="replace").splitlines()):
        if line.startswith("error: "):
            errors.append(line.removeprefix("error: "))
        elif line.startswith("warning: "):
            log.warning("%s", line.removeprefix("warning: "))
        else:
            log.info("%s", line)
    if process.returncode or not (work / outputs[-1]).exists():
        raise MethylumeError(
            f"{errors[0] if errors else 'the workflow did not finish.'} See {work / _LOG}. Finished jobs are kept for "
            "when the command is repeated."
        )


def _show_progress(process: subprocess.Popen[bytes], written: Path) -> None:
    """Until Snakemake ends, repeat its count of finished steps now and then."""
    with written.open(errors="replace") as file:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            if counts := _PROGRESS.findall(file.read()):
                log.info("%s done.", counts[-1])


def _copy(folder: Path, to: Path) -> None:
    for path in folder.glob("[!.]*"):
        shutil.copyfile(path, to / path.name)
