import random
from dataclasses import replace

import pytest
from molecules import Molecule, sequence, write

import methylume
from methylume import ReadOptions


def survivors(tmp_path, molecules, rule="auto", flagged=False):
    records = [
        fields for n, one in enumerate(molecules) for fields in sequence(replace(one, name=str(n)), "bismark", True)[0]
    ]
    records += [records[0] | {"name": "flagged", "flag": 1024}] * flagged
    return len(methylume.read(write(tmp_path / "x.bam", records), read_options=ReadOptions(duplicates=rule)))


def sheared(number, **drawing):
    rng = random.Random(0)
    return [Molecule.draw(rng, "", length=rng.randint(150, 250), **drawing) for _ in range(number)]


def with_fixed_ends(places, depth, level):
    rng = random.Random(0)
    return [Molecule.draw(rng, "", 170, 100 + 200 * place, level) for place in range(places) for _ in range(depth)]


@pytest.mark.parametrize("others", [0, 3, 300, 20_000])
def test_one_molecule_copied_30_times_counts_once(tmp_path, others):
    molecules = sheared(others + 1)
    assert survivors(tmp_path, molecules + molecules[:1] * 29) == survivors(tmp_path, molecules)


def test_an_amplified_library_is_reduced_to_its_molecules(tmp_path):
    molecules = sheared(300)
    assert survivors(tmp_path, molecules * 8) == 300
    assert survivors(tmp_path, molecules * 8, "flagged") == 2400
    assert survivors(tmp_path, molecules * 8, flagged=True) == 2400  # someone has judged these already


@pytest.mark.parametrize(("places", "depth", "level"), [(100, 8, 0.5), (100, 20, 0.06), (3, 400, 0), (3, 400, 0.5)])
def test_rrbs_and_amplicons_keep_their_molecules(tmp_path, places, depth, level):
    molecules = with_fixed_ends(places, depth, level)
    assert survivors(tmp_path, molecules) == len(molecules)
    assert survivors(tmp_path, molecules, "ends") <= 2 * places


def test_ends_that_coincide_through_depth_are_not_copies(tmp_path):
    rng = random.Random(0)
    assert survivors(tmp_path, [Molecule.draw(rng, "", 170, rng.randrange(100, 400)) for _ in range(1000)]) == 1000
