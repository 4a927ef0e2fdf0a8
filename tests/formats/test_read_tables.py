"""pat, epiread, MethylBERT tables and the fragment store."""

import gzip
import json

import pandas as pd
import pyarrow.parquet as pq
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from molecules import CPGS, GENOME, calls_of, reads_of, write_genome

import methylume
from methylume import MethylumeError
from methylume.genome.regions import Regions

pat_rows = st.lists(
    st.tuples(st.integers(1, 500), st.text("CTH.", min_size=1, max_size=12).map("C{}".format), st.integers(1, 9)),
    min_size=1,
    max_size=20,
)


def write_pat(path, rows, index=False):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return pysam.tabix_index(str(path), force=True, seq_col=0, start_col=1, end_col=1, csi=True) if index else path


def numbered(*markers):
    return Regions(pd.DataFrame(markers, columns=["chrom", "start_cpg", "end_cpg"]).assign(start=0, end=1))


@given(pat_rows, st.booleans())
def test_pat_reads_back_and_survives_the_store(tmp_path_factory, rows, placed):
    folder = tmp_path_factory.getbasetemp()
    path, fasta = (
        write_pat(folder / "x.pat", [("chr1", *row) for row in rows]),
        write_genome(folder) if placed else None,
    )
    expected = [
        {
            CPGS[first + step - 1] if placed else first + step: int(symbol != "T")
            for step, symbol in enumerate(pattern)
            if symbol != "."
        }
        for first, pattern, _ in rows
    ]
    methylume.extract(path, folder / "x.reads.parquet")
    for file in (path, folder / "x.reads.parquet"):
        reads = methylume.read(file, reference=fasta)
        assert calls_of(reads) == expected
        assert reads.count.tolist() == [count for _, _, count in rows]
        assert reads.source.axis == ("bp" if placed else "cpg")


def test_pat_numbers_run_across_contigs_in_wgbstools_order(tmp_path):
    (tmp_path / "g.fa").write_text(">chrX\nACG\n>chr10\nAACGcg\n>chr1_alt\nCGCG\n>chr2\nCGCGA\n")
    path = write_pat(tmp_path / "x.pat", [("chr2", 2, "C", 1), ("chr10", 3, "TC", 1), ("chrX", 5, "T", 1)])
    assert calls_of(methylume.read(path, reference=tmp_path / "g.fa")) == [{2: 1}, {2: 0, 4: 1}, {1: 0}]


@pytest.mark.parametrize("index", [False, True])
def test_pat_of_another_genome_is_refused(tmp_path, index):
    path = write_pat(tmp_path / "x.pat", [("chr1", 5, "CT", 1), ("chr1", len(CPGS) + 900, "CT", 1)], index)
    with pytest.raises(MethylumeError, match="numbered on another genome"):
        methylume.read(
            path, reference=write_genome(tmp_path), regions=pd.DataFrame({"chrom": ["chr1"], "start": 0, "end": 200})
        )
    with pytest.raises(MethylumeError, match="numbered on another genome than the markers"):
        methylume.read(path, regions=numbered(("chr1", 4, 8), ("chr2", 100, 105)))


def test_an_index_finds_the_same_pat_rows(data, tmp_path):
    path, regions = data / "roadmap/Lung_STL001.pat.gz", methylume.read_regions(data / "roadmap/Atlas.U25.l4.hg19.tsv")
    (tmp_path / "plain.pat").write_bytes(gzip.decompress(path.read_bytes()))
    some = regions.take(slice(None, None, 7))
    indexed, scanned = (methylume.read(file, regions=some) for file in (path, tmp_path / "plain.pat"))
    assert len(indexed) > 1000
    assert calls_of(indexed) == calls_of(scanned)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("chr1\t9\tCXT\t1", "line 2: 'CXT' in column 3"),
        ("chr1\t9\tCT", "line 2: '' in column 4"),
        ("chr1\t9\tCT\t99999999999", "not between"),
    ],
)
def test_a_bad_pat_row_is_named(tmp_path, row, message):
    (tmp_path / "x.pat").write_text(f"chr1\t1\tCC\t1\n{row}\n")
    with pytest.raises(MethylumeError, match=message):
        methylume.read(tmp_path / "x.pat")


@pytest.mark.parametrize("bed_columns", ["", "1\t2\t"])
def test_epiread_mates_are_merged(tmp_path, bed_columns):
    lines = ["a\t1\t+\t10,20,30,40\tC-TC", "b\t1\t-\t20,30,20\tNCT", "a\t2\t+\t30,40,50\tTTC"]
    (tmp_path / "x").write_text("".join(f"chr1\t{bed_columns}{line}\t.\t.\n" for line in lines))
    assert calls_of(methylume.read(tmp_path / "x")) == {"a": {10: 1, 30: 0, 50: 1}, "b": {20: 0, 30: 1}}


def test_methylbert_calls_lie_on_the_cpgs_of_its_own_bases(data):
    reads = methylume.read(data / "dlbcl/train_seq.csv")
    assert len(reads) == 713
    known = {
        (chrom, start + at)
        for chrom, start, text in reads.source.bases
        for at in range(len(text))
        if text[at : at + 2] == "CG"
    }
    called = {(reads.contigs[site >> 32], site & 0xFFFFFFFF) for site in reads.sites.tolist()}
    assert len(called & known) > 0.995 * len(called)


def test_the_store_keeps_spans_bases_and_what_was_dropped(study, tmp_path):
    out, given = (
        tmp_path / "x.reads.parquet",
        {"regions": study.folder / "regions.bed", "reference": study.folder / "genome.fa"},
    )
    source = methylume.extract(study.sample, out, **given)
    direct, stored = methylume.read(study.sample, **given), methylume.read(out)
    assert calls_of(stored) == calls_of(direct)
    assert (stored.spans == direct.spans).all()
    assert stored.source.contig_lengths == source.contig_lengths == {"chr1": len(study.genome)}
    assert len(stored.source.bases) == 30
    assert all(
        study.genome[start : start + len(text)].tobytes().decode() == text for _, start, text in stored.source.bases
    )
    assert str(study.folder).encode() not in out.read_bytes()


def test_a_store_of_a_later_version_or_a_cut_one_is_refused(tmp_path):
    methylume.extract(reads_of([{GENOME.index("CG"): 1}]), path := tmp_path / "x.reads.parquet")
    whole = path.read_bytes()
    pq.write_table(pq.read_table(path).replace_schema_metadata({"methylume.reads": json.dumps({"version": 99})}), path)
    with pytest.raises(MethylumeError, match="version 99"):
        methylume.read(path)
    path.write_bytes(whole[:-20])
    with pytest.raises(MethylumeError, match="truncated"):
        methylume.read(path)
