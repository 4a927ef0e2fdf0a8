"""Real alignments, against the answers of the tools that made or read them."""

from collections import Counter

import numpy as np
import pandas as pd
import pysam
import pytest
from molecules import calls_of

import methylume
from methylume import MethylumeError, ReadOptions

UNFILTERED = {"min_mapq": 0, "min_base_quality": 0, "min_confidence": 0.5, "trim": "none", "duplicates": "flagged"}


def counts(path, reference=None, **options):
    table = methylume.pileup(path, reference=reference, read_options=ReadOptions(**options))
    return {(row.chrom, row.start - 1): (row.methylated, row.unmethylated) for row in table.itertuples()}


def as_counts(sites):
    keys = zip(np.array(sites.contigs)[sites.sites >> 32], sites.sites & 0xFFFFFFFF)
    return dict(zip(keys, zip(sites.methylated, sites.total - sites.methylated)))


def xm_counts(path, min_mapq=10, min_quality=5, read_1_wins=False):
    molecules, tally = {}, Counter()
    first = {
        read.query_name: read.get_reference_positions()
        for read in pysam.AlignmentFile(path)
        if read_1_wins and read.is_read1
    }
    for read in pysam.AlignmentFile(path):
        if not read.flag & 0xF04 and read.mapping_quality >= min_mapq:
            xm, shift, qualities = read.get_tag("XM"), read.get_tag("XG") == "GA", read.query_qualities
            for index, position in read.get_aligned_pairs(matches_only=True):
                hidden = read.is_read2 and position in first.get(read.query_name, ())
                if xm[index] in "zZ" and qualities[index] >= min_quality and not hidden:
                    molecules.setdefault((read.query_name, read.reference_name, position - shift), {})[
                        read.is_read1
                    ] = xm[index]
    for (_, contig, position), calls in molecules.items():
        if len(set(calls.values())) == 1:  # mates that disagree cancel
            tally[contig, position, calls[max(calls)]] += 1
    return {
        (contig, position): (tally[contig, position, "Z"], tally[contig, position, "z"])
        for contig, position, _ in tally
    }


@pytest.mark.parametrize(
    "name",
    [
        *(f"colorectal/{kind}{number}.bam" for kind in ("CRC", "NORM") for number in (1, 2, 3)),
        "alignments/bismark/nondir_pe_1030.bam",
        "alignments/bismark/tiny_pe_bismark.bam",
        "alignments/amplicons/amplicon010meth.bam",
    ],
)
def test_pileup_equals_the_xm_tags(data, name):
    assert counts(data / name) == xm_counts(data / name)


@pytest.mark.parametrize("reference", [None, "mm10.tiny.fa.gz"])
def test_bismarks_report(data, reference):
    folder = data / "alignments/bismark"
    found = counts(folder / "mapped_reads.bam", reference and folder / reference, **UNFILTERED)
    assert np.sum(list(found.values()), axis=0).tolist() == [245, 133]
    assert counts(folder / "mapped_reads_pbat.bam", reference and folder / reference, **UNFILTERED) == xm_counts(
        folder / "mapped_reads_pbat.bam", 0, 0
    )


@pytest.mark.parametrize("name", ["dragen-se-unsort-xg-xm", "dragen-se-unsort-xg", "bsmap-se-unsort-zs"])
def test_dragens_single_end_report(data, name):
    folder = data / "alignments/aligners"
    expected = as_counts(methylume.read_sites(folder / "dragen-se.CX_report.txt.gz"))
    assert counts(folder / f"{name}.bam", folder / "reference.fasta.gz", **UNFILTERED) == expected


@pytest.mark.parametrize("name", ["namesort-xg", "namesort-xg-xm", "unsort-xg", "unsort-xg-xm"])
def test_dragens_paired_report_differs_only_by_the_rule_for_overlaps(data, name):
    folder = data / "alignments/aligners"
    found = counts(folder / f"dragen-pe-{name}.bam", folder / "reference.fasta.gz", **UNFILTERED)
    report = as_counts(methylume.read_sites(folder / "dragen-pe.CX_report.txt.gz"))
    assert found == xm_counts(folder / "dragen-pe-namesort-xg-xm.bam", 0, 0)
    assert report == xm_counts(folder / "dragen-pe-namesort-xg-xm.bam", 0, 0, read_1_wins=True)


def test_bwa_meth_gives_the_same_calls_with_and_without_its_tag(data):
    folder = data / "alignments/aligners"
    tagged, untagged = (
        counts(folder / f"bwameth-se-unsort{end}.bam", folder / "reference.fasta.gz") for end in ("-yd", "")
    )
    assert tagged == untagged


@pytest.mark.parametrize(("name", "level"), [("000", 0.02), ("010", 0.1), ("100", 0.95)])
def test_amplicons_keep_their_reads_and_their_level(data, name, level):
    reads = methylume.read(data / f"alignments/amplicons/amplicon{name}meth.bam")
    assert len(reads) > 475
    assert reads.calls.mean() == pytest.approx(level, abs=0.02)
    assert reads.source.trim == [0, 0, 0, 0]


def modkit_calls(path):
    """Calls from modkit's per-read probabilities, with 5hmC added to 5mC."""
    table = pd.read_csv(path, sep="\t").query("ref_position >= 0 and mod_code in ['m', 'h']")
    table["position"] = table["ref_position"] - (table["ref_strand"] == "-")
    table = table[table["query_kmer"].str[2:4] == "CG"]
    calls = (table.groupby(["read_id", "position"])["mod_qual"].sum() > 0.5).astype(int)
    return {name: own.droplevel(0).to_dict() for name, own in calls.groupby(level=0)}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("modkit/bc_anchored_10_reads.sorted.bam", "modkit/bc_anchored_10_reads.sorted.methylprofile_ref.tsv"),
        ("modkit/bc_anchored_10_reads_old_tags.bam", "modkit/bc_anchored_10_reads.sorted.methylprofile_ref.tsv"),
        ("pacbio/example-hifi.bam", "pacbio/example-hifi.modkit-extract.tsv.gz"),
    ],
)
def test_modkits_per_read_calls(data, name, answer):
    found = calls_of(methylume.read(data / "alignments" / name, read_options=ReadOptions(**UNFILTERED)))
    listed = modkit_calls(data / "alignments" / answer)
    assert {name: {position: found[name][position] for position in calls} for name, calls in listed.items()} == listed
    # Without a FASTA, a CpG that only the read has is called too.
    assert sum(map(len, found.values())) <= 1.02 * sum(map(len, listed.values()))


@pytest.mark.parametrize("ending", ["bam", "cram"])
def test_modkits_pileup(data, ending):
    folder = data / "alignments/modkit"
    found = counts(folder / f"bc_anchored_10_reads.sorted.{ending}", folder / "CGI_ladder_3.6kb_ref.fa", **UNFILTERED)
    for name in ("cg_motif", "cg_motif_strand_combine"):
        assert found == as_counts(methylume.read_sites(folder / f"bc_anchored_10_reads_nofilt_{name}.bed"))


def test_a_primary_and_its_other_alignments_count_once(data):
    reads = methylume.read(data / "alignments/modkit/supplementary_and_secondary_read.bam")
    assert (len(reads), reads.source.dropped) == (1, {"secondary": 1, "supplementary": 1})


def test_real_taps_is_refused_without_its_chemistry_and_mostly_methylated_with_it(data):
    bam, fasta = (next((data / "alignments/taps").glob(pattern)) for pattern in ("*.bam", "*.fa"))
    with pytest.raises(MethylumeError, match="--chemistry taps"):
        counts(bam, fasta)
    methylated, unmethylated = np.sum(list(counts(bam, fasta, chemistry="taps").values()), axis=0)
    assert methylated > 1.3 * unmethylated


@pytest.mark.parametrize("name", ["cg_aln", "NH"])
def test_toy_edge_cases(data, name):
    folder = data / "alignments/edge"
    assert counts(folder / f"{name}.bam", **UNFILTERED) == xm_counts(folder / f"{name}.bam", 0, 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("aligners/empty.bam", "no aligned reads"),
        ("edge/ct_aln.bam", "no reads with a CpG call"),
        ("modkit/empty-tags.sorted.bam", "no reads with a CpG call"),
        ("modkit/bc_anchored_10_reads.unmapped.bam", "not aligned"),
        ("bwameth-pat/test_chr19.bam", "needs --reference"),
    ],
)
def test_files_that_give_no_calls_say_why(data, name, message):
    with pytest.raises(MethylumeError, match=message):
        counts(data / "alignments" / name)
