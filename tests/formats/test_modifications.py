import array
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from molecules import calls_of, record, write

import methylume
from methylume import ReadOptions
from methylume.formats.alignments import modifications
from methylume.formats.alignments.caller import describe
from methylume.formats.alignments.stream import AlignmentStream

FOUR_CPGS = "ACGTCGACGACGT"
GOOD = record("good", 500, "ACGT", MM="C+m?,0;", ML=[255])


def read(folder, fields, **options):
    return methylume.read(write(folder / "x.bam", [fields, GOOD]), read_options=ReadOptions(**options))


def chances(path):
    """The parser's answer for each record; None where it refuses the tags."""
    stream = AlignmentStream(path, None, 1)
    for chunk in stream.chunks():
        for one in describe(stream, chunk):
            out = np.empty(one["length"], dtype=np.int16)
            yield out if modifications.methylation(chunk.data, one, out) else None


@pytest.mark.parametrize(
    ("flag", "tags", "expected"),
    [
        (0, {"MM": "C+m.,1;", "ML": [250]}, {1: 0, 4: 1, 7: 0, 10: 0}),
        (0, {"MM": "C+m,1;"}, {1: 0, 4: 1, 7: 0, 10: 0}),
        (0, {"MM": "C+m?,1;", "ML": [250]}, {4: 1}),
        (16, {"MM": "C+m?,1;", "ML": [250]}, {7: 1}),
        (0, {"Mm": "C+m?,1;", "Ml": [250]}, {4: 1}),
        (0, {"MM": "C+mh?,0,0;", "ML": [100, 100, 100, 30]}, {1: 1}),
        (0, {"MM": "C+76792?,0,0;C+27551?,0,0;", "ML": [100, 10, 100, 10]}, {1: 1, 4: 0}),
        (0, {"MM": "A+a?,0,0;C+m?,0;", "ML": [255, 255, 3]}, {1: 0}),
        (0, {"MM": "C+m?,0,0;G-m?,0,0;", "ML": [255, 255, 255, 0]}, {1: 1}),
        (0, {"MM": "C+C?,0,0;C+m?,0,0;", "ML": [70, 240, 60, 10]}, {1: 0, 4: 1}),
        (0, {"MM": "C+m?,1;", "ML": [250], "CG": (array.array("I", [5 << 4]),)}, {4: 1}),
        (0, {"MM": "C+21839.,0;", "ML": [255]}, None),
        (16, {"MM": "A+a.;C+m?;T-a.;", "ML": []}, None),
    ],
)
def test_tags_give_the_calls_that_the_specification_says(tmp_path, flag, tags, expected):
    assert calls_of(read(tmp_path, record("r", 0, FOUR_CPGS, flag=flag, **tags))).get("r") == expected


@pytest.mark.parametrize(
    ("cigar", "tags", "reason"),
    [
        ("5H13M", {}, "stale_modification_tags"),
        ("13M", {"MN": 18}, "stale_modification_tags"),
        ("13M", {"MM": "C+m?,9;"}, "malformed_modification_tags"),
        ("13M", {"ML": [1, 2]}, "malformed_modification_tags"),
        ("5H13M", {"MN": 13}, None),
    ],
)
def test_tags_that_do_not_fit_their_read_are_skipped_and_counted(tmp_path, cigar, tags, reason):
    reads = read(tmp_path, record("r", 0, FOUR_CPGS, cigar, **{"MM": "C+m?,1;", "ML": [250]} | tags))
    assert reads.source.dropped == ({reason: 1} if reason else {})
    assert ("r" in calls_of(reads)) == (reason is None)


def test_a_modbam_is_recognised_and_the_choice_reported(tmp_path, cli):
    done = cli("pileup", write(tmp_path / "x.bam", [GOOD]), "--out", tmp_path / "x.cov")
    assert "MM/ML" in done.err
    assert (tmp_path / "x.cov").read_text() == "chr1\t502\t502\t100\t1\t0\n"


@given(st.text("CGN+-mh.?,;0129", max_size=16), st.lists(st.integers(0, 255), max_size=4))
def test_any_tag_is_refused_or_gives_probabilities_on_cytosines_only(tmp_path_factory, text, ml):
    path = write(tmp_path_factory.getbasetemp() / "fuzz.bam", [record("r", 0, FOUR_CPGS, MM="C+" + text, ML=ml)])
    (found,) = chances(path)
    if found is not None:
        assert found.max() <= modifications.CERTAIN
        assert {FOUR_CPGS[index] for index in np.flatnonzero(found != modifications.UNKNOWN)} <= {"C", "G"}


@pytest.mark.parametrize("name", ["chebi", "double", "explicit", "multi", "orient"])
def test_the_specifications_own_vectors(data, tmp_path, name):
    folder = data / "alignments/hts-specs"
    originals = [line.split("\t") for line in (folder / f"MM-{name}.sam").read_text().splitlines() if line[0] != "@"]
    records = [
        record(f[0], 0, f[9], flag=int(f[1]), MM=f[11][5:], ML=[int(value) for value in f[12].split(",")[1:]])
        for f in originals
    ]
    blocks = (folder / f"MM-{name}.txt").read_text().strip().split("\n\n")
    for fields, found, block in zip(records, chances(write(tmp_path / "x.bam", records)), blocks, strict=True):
        percents = [re.findall(r"C\S*", line) for line in block.splitlines()][:: -1 if fields["flag"] & 16 else 1]
        expected = [sum(map(int, re.findall(r"(?:m|h|\(76792\))(\d+)", "".join(cells)))) for cells in percents]
        known = found != modifications.UNKNOWN
        assert known.sum() >= 3
        assert 100.0 * found[known] / modifications.CERTAIN == pytest.approx(np.array(expected)[known], abs=2)
        assert not np.array(expected)[~known].any()


def test_a_cigar_of_over_65535_operations_is_read_from_its_tag(tmp_path):
    fields = record("r", 0, "AA" * 33_000 + "CG", "1M1I" * 33_000 + "2M", MM="C+m?,0;", ML=[255])
    assert calls_of(methylume.read(write(tmp_path / "x.bam", [fields], length=50_000))) == {"r": {33_000: 1}}
