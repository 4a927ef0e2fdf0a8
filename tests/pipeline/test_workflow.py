import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import methylume
from methylume import MethylumeError, Sample
from methylume.pipeline.workflow import steps
from methylume.pipeline.workflow.plan import Plan

NAMES = ["<script>", "=1+1", "a b;c", "Müller", "$(touch hacked)"]


def finished(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("methylume-work/deconvolve/[!.]*/fractions.tsv")}


def test_a_killed_workflow_finishes_without_redoing_samples_and_equals_the_plain_commands(study, tmp_path):
    out, cohort, controls = tmp_path / "a b;c {x}", tmp_path / "cohort.tsv", tmp_path / "controls.tsv"
    for name in NAMES:
        shutil.copy(study.sample, tmp_path / f"{name}.bam")
    cohort.write_text("\n".join(["path", *(f"{name}.bam" for name in NAMES), "lost.bam"]), encoding="utf-8")
    controls.write_text(f"path\n{study.folder}/normal0.bam\n{study.folder}/normal1.bam\n")
    command = [sys.executable, "-m", "methylume", "workflow", study.folder / "samples.tsv", "--cohort", cohort]
    command += ["--regions", study.folder / "regions.bed", "--method", "epialleles", "--controls", controls]
    command += ["--out", out, "--threads", "2"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while len(finished(out)) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    before = finished(out)
    assert len(before) < 6 and not (out / "fractions.tsv").exists()
    second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 1 and "error: lost: no file" in second.stderr
    assert before.items() <= finished(out).items()
    methylume.deconvolve(cohort, tmp_path / "plain", model=study.model, controls=controls)
    assert (out / "fractions.tsv").read_bytes() == (tmp_path / "plain/fractions.tsv").read_bytes()
    assert not list(tmp_path.rglob("hacked"))


def plan_of(references, cohort, **more):
    options = [
        methylume.NetworkOptions(),
        methylume.MarkerOptions(),
        methylume.ReadOptions(),
        methylume.EstimateOptions(),
    ]
    plan = Plan(references, cohort, [], None, None, None, "epialleles", None, None, None, *options, 0, None)
    return Plan(**vars(plan) | more)


def test_the_steps_equal_training_when_fragments_are_held_out(study, tmp_path, monkeypatch):
    references = [Sample(str(study.folder / f"{label}0.bam"), label) for label in ("tumour", "normal")]
    plan = plan_of(references, [Sample(str(study.sample))])
    plan.save(tmp_path, jobs := plan.jobs(plan.design(1)))
    monkeypatch.chdir(tmp_path)
    for job in jobs:
        steps.run(job.output, 1)
    plain = methylume.deconvolve(study.sample, model=methylume.train(references, method="epialleles")).fractions
    pd.testing.assert_frame_equal(methylume.report(jobs[-1].output).fractions, plain)


def test_a_change_renames_only_the_jobs_that_depend_on_it(study):
    references = [Sample(str(study.folder / f"{label}0.bam"), label) for label in ("tumour", "normal")]
    one, two = (Sample(str(study.sample), sample=name) for name in "ab")

    def jobs(*cohort, **more):
        plan = plan_of(references, list(cohort), **more)
        return {job.output for job in plan.jobs(plan.design(1))}

    def redone(outputs):
        return sorted({output.partition("/")[0] for output in outputs - jobs(one)})

    assert redone(jobs(one, two)) == ["deconvolve", "summarise"] and len(jobs(one) - jobs(one, two)) == 1
    assert redone(jobs(one, method="hmm")) == ["deconvolve", "summarise", "train"]
    assert "count" not in redone(jobs(one, marker_options=methylume.MarkerOptions(top=5)))
    assert not jobs(one, read_options=methylume.ReadOptions(min_mapq=30)) & jobs(one)


def test_a_failed_job_ends_the_workflow_with_its_own_message(study, tmp_path):
    (tmp_path / "far.bed").write_text("chr1\t10\t50\n")
    references = [Sample(study.folder / f"{label}0.bam", label) for label in ("tumour", "normal")]
    with pytest.raises(MethylumeError, match=r"0\.bam has no reads with a CpG call in the 1 regions"):
        methylume.workflow(references, [Sample(study.sample)], tmp_path / "out", regions=tmp_path / "far.bed")
