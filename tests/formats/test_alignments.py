import http.server
import random
import threading

import pandas as pd
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from molecules import CPGS, FLAVOURS, GENOME, Molecule, calls_of, record, sequence, write, write_genome

import methylume
from methylume import MethylumeError, ReadOptions
from methylume.formats.alignments import stream


@pytest.fixture(scope="module")
def fasta(tmp_path_factory):
    return write_genome(tmp_path_factory.mktemp("genome"))


def library(flavour, seed=0, size=30, paired=True, ragged=False, exact=False, **drawing):
    rng, records, expected = random.Random(seed), [], {}
    for name in range(size):
        molecule = Molecule.draw(rng, name, **drawing)
        own, calls = sequence(molecule, flavour, paired, rng if ragged else None, exact)
        records += own
        expected |= {molecule.name: calls} if calls else {}
    return records, expected


def read(path, reference=None, regions=None, threads=1, **options):
    return methylume.read(
        path, reference=reference, regions=regions, threads=threads, read_options=ReadOptions(**options)
    )


def region(*bounds, chrom="chr1"):
    return pd.DataFrame([(chrom, *pair) for pair in bounds], columns=["chrom", "start", "end"])


@pytest.mark.parametrize("flavour", FLAVOURS)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.sampled_from(["as given", "coordinate", "shuffled"]))
def test_molecules_read_back_the_same_in_every_flavour(fasta, flavour, seed, paired, exact, order):
    records, expected = library(flavour, seed, 12, paired, ragged=True, exact=exact)
    if order == "shuffled":
        random.Random(seed).shuffle(records)
    path = write(fasta.parent / "property.bam", records, order)
    options = {"chemistry": "taps" if flavour == "taps" else "auto", "duplicates": "flagged"}
    assert calls_of(read(path, fasta, **options)) == expected
    if flavour in ("bismark", "pbat"):
        assert calls_of(read(path, **options)) == expected


@pytest.mark.parametrize("name", ["x.sam", "x.cram", "x.bam"])
@pytest.mark.parametrize("order", ["shuffled", "coordinate", "indexed"])
@pytest.mark.parametrize("threads", [1, 3])
def test_container_order_and_threads_do_not_matter(tmp_path, monkeypatch, name, order, threads):
    monkeypatch.setattr(stream, "_CHUNK", 20_000)  # mates then fall into different chunks
    monkeypatch.setattr("methylume.formats.alignments.reader._WINDOW_GAP", 0)
    fasta, (records, expected) = write_genome(tmp_path), library("bwameth", size=1500)
    random.Random(1).shuffle(records)
    path = write(tmp_path / name, records, order, reference=fasta, index=order == "indexed" and name != "x.sam")
    assert calls_of(read(path, fasta, threads=threads, duplicates="flagged")) == expected
    bounds = [(0, 300), (9000, 9400), (20_000, 26_000)]
    found = calls_of(read(path, fasta, region(*bounds), threads, duplicates="flagged"))
    inside = {name for name, calls in expected.items() if any(a <= cpg < b for cpg in calls for a, b in bounds)}
    assert inside <= found.keys()
    assert len(found) < 1.1 * len(inside)
    assert found == {name: expected[name] for name in found}


def test_mates_that_disagree_lose_that_call_and_no_other(tmp_path):
    molecule = Molecule("m", 100, 250, True, set())
    (first, _), calls = sequence(molecule, "bismark", paired=True, lengths=(120, 90))
    molecule.methylated = {disputed := next(cpg for cpg in CPGS if 160 <= cpg < 220)}
    (_, second), _ = sequence(molecule, "bismark", paired=True, lengths=(120, 90))
    reads = read(write(tmp_path / "x.bam", [second, first]))
    assert calls_of(reads) == {"m": {cpg: 0 for cpg in calls if cpg != disputed}}
    assert reads.spans.tolist() == [[100, 220, 160, 250]]


def test_every_dropped_read_is_counted_under_its_reason(tmp_path):
    changes = [
        {},
        {"flag": 4},
        {"flag": 256},
        {"flag": 2048},
        {"flag": 512},
        {"flag": 1024},
        {"mapq": 9},
        {"quality": 4},
    ]
    records = [record(f"r{n}", 10 * n, "ACGT", XM=".Z..", XG="CT") | change for n, change in enumerate(changes)]
    path = write(tmp_path / "x.bam", [*records, record("untagged", 99, "ACGT")])
    reasons = ["unmapped", "secondary", "supplementary", "failed_qc", "duplicate", "low_mapq", "no_methylation_tag"]
    assert read(path).source.dropped == dict.fromkeys(reasons, 1) | {"no_cpg_call": 1}
    assert list(calls_of(read(path, duplicates="keep", min_mapq=9, min_base_quality=4))) == ["r0", "r5", "r6", "r7"]


def test_the_filter_for_unconverted_reads_drops_both_mates(tmp_path):
    records, expected = library("bismark", size=2, length=200)
    records[0]["tags"]["XM"] = records[0]["tags"]["XM"].replace("h", "H", 4)
    path = write(tmp_path / "x.bam", records)
    assert calls_of(read(path, max_unconverted=4)) == expected
    assert list(calls_of(reads := read(path, max_unconverted=3))) == ["1"]
    assert reads.source.dropped == {"unconverted": 2}


def test_taps_is_never_read_inverted(tmp_path, fasta):
    with pytest.raises(MethylumeError, match="--chemistry taps"):
        read(write(tmp_path / "taps.bam", library("taps")[0]), fasta)
    with pytest.raises(MethylumeError, match="is not taps"):
        read(write(tmp_path / "bisulfite.bam", library("untagged")[0]), fasta, chemistry="taps")


def test_contig_names_are_reconciled_and_absent_ones_reported(tmp_path, fasta, caplog):
    records, expected = library("bwameth")
    regions = pd.concat([region((0, len(GENOME))), region((5, 50), chrom="chr7")])
    reads = read(write(tmp_path / "x.bam", records, contig="1", index=True), fasta, regions)
    assert calls_of(reads) == expected
    assert "1 of the regions are on contigs that it lacks, such as chr7" in caplog.text


def test_reads_of_another_genome_are_refused(tmp_path):
    with pytest.raises(MethylumeError, match=r"was not aligned to .*% of its bases differ"):
        read(write(tmp_path / "x.bam", library("bwameth")[0]), write_genome(tmp_path, GENOME[7:]))


def test_calls_beyond_a_short_fasta_are_dropped_and_counted(tmp_path):
    records, expected = library("bwameth", paired=False)
    reads = read(write(tmp_path / "x.bam", records), write_genome(tmp_path, GENOME[:15_000]))
    assert calls_of(reads) == {name: calls for name, calls in expected.items() if max(calls) < 15_000}
    assert reads.source.dropped["partly_outside_reference"] == sum(
        r["start"] + len(r["bases"]) > 15_000 for r in records
    )


@pytest.mark.parametrize("form", ["bgzip", "gzip", "lower case"])
def test_any_fasta_serves_and_nothing_is_written_beside_it(tmp_path, form):
    import gzip

    folder = tmp_path / "read-only"
    folder.mkdir()
    plain = write_genome(tmp_path, GENOME.lower() if form == "lower case" else GENOME)
    if form == "bgzip":
        pysam.tabix_compress(str(plain), str(folder / "g"))
    else:
        (folder / "g").write_bytes(gzip.compress(plain.read_bytes()) if form == "gzip" else plain.read_bytes())
    records, expected = library("bsmap")
    assert calls_of(read(write(tmp_path / "x.bam", records), folder / "g")) == expected
    assert [path.name for path in folder.iterdir()] == ["g"]


def test_a_cram_never_fetches_its_reference(tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    fasta = write_genome(tmp_path)
    path = write(tmp_path / "x.cram", library("bismark")[0], "coordinate", reference=fasta)
    fasta.unlink()
    monkeypatch.setenv("REF_PATH", f"http://127.0.0.1:{server.server_port}/%s")
    with pytest.raises(MethylumeError, match="CRAM needs --reference"):
        read(path)
    server.shutdown()
    assert not requests


def test_a_long_read_is_one_molecule_in_all_its_regions(tmp_path, monkeypatch):
    monkeypatch.setattr("methylume.formats.alignments.reader._WINDOW_GAP", 0)
    records, expected = library("modbam", size=1, paired=False, start=1000, length=10_000)
    path = write(tmp_path / "x.bam", records, index=True)
    assert calls_of(read(path, regions=region((1500, 1800), (6000, 6300), (10_000, 10_300)))) == expected


def test_a_cigar_of_over_65535_operations_is_followed(tmp_path):
    fields = record("r", 0, "ACGTA" * 40_000, "4M1I" * 40_000, XM=".Z..." * 40_000, XG="CT")
    reads = read(write(tmp_path / "x.bam", [fields], length=200_000))
    assert reads.positions.tolist() == list(range(1, 160_000, 4))


def end_repaired(tmp_path, depth):
    """The last 20 bases of each molecule are filled in with unmethylated cytosines."""
    rng, records = random.Random(3), []
    for name in range(4000):
        molecule = Molecule.draw(rng, name, length=rng.randint(110, 180), level=0.8)
        molecule.methylated -= set(
            range(molecule.end - depth, molecule.end)
            if molecule.top
            else range(molecule.start - 1, molecule.start + depth - 1)
        )
        records += sequence(molecule, "bismark", paired=True, lengths=(110, 110))[0]
    return write(tmp_path / "x.bam", records)


def test_end_repair_is_trimmed_except_by_pileup(tmp_path):
    path = end_repaired(tmp_path, 20)
    reads = read(path)
    assert 19 <= reads.source.trim[2] <= 24
    assert reads.source.trim[0] == 0
    assert reads.calls.mean() == pytest.approx(0.8, abs=0.01)

    def level(**options):
        table = methylume.pileup(path, read_options=ReadOptions(**options))
        return table["methylated"].sum() / (table["methylated"] + table["unmethylated"]).sum()

    assert level() < 0.72
    assert level(trim="0,0,20,0") == pytest.approx(0.8, abs=0.01)


def test_unbiased_reads_are_not_trimmed(tmp_path):
    assert read(end_repaired(tmp_path, 0)).source.trim == [0, 0, 0, 0]


def test_trims_count_from_the_sequenced_start(tmp_path):
    records = [
        record(name, 0, "CGCGCGCG", flag=flag, XM="Z.Z.Z.Z.", XG="CT")
        for name, flag in (("forward", 0), ("reverse", 16))
    ]
    found = calls_of(read(write(tmp_path / "x.bam", records), trim="4,0,0,0", duplicates="flagged"))
    assert {name: list(calls) for name, calls in found.items()} == {"forward": [4, 6], "reverse": [0, 2]}


@given(st.floats(0.01, 0.999), st.booleans())
def test_a_cut_or_corrupted_bam_is_refused(fasta, share, cut):
    path = write(fasta.parent / "damaged.bam", library("bismark", size=200)[0])
    whole = bytearray(path.read_bytes())
    whole[int(share * (len(whole) - 600)) + 400] ^= 0x55
    path.write_bytes(path.read_bytes()[: int(share * len(whole))] if cut else whole)
    with pytest.raises(MethylumeError, match="truncated or damaged"):
        read(path)


@pytest.mark.parametrize(("last_methylated", "trim"), [(False, [0, 2, 0, 0]), (True, [0, 0, 0, 0])])
def test_the_cytosine_that_rrbs_fills_in_is_trimmed(tmp_path, last_methylated, trim):
    bases, states = "T" * 20 + "CG" + "T" * 20 + "CG", "." * 20 + "Z" + "." * 21 + "zZ"[last_methylated] + "."
    records = [record(str(n), 100 * n, bases, XM=states, XG="CT") for n in range(150)]
    assert methylume.read(write(tmp_path / "x.bam", records)).source.trim == trim
