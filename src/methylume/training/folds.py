"""Cross-validation folds: by donor across all labels, and by fragment for a class with one donor."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from methylume.errors import MethylumeError
from methylume.genome import ragged
from methylume.genome.reads import Reads
from methylume.jit import kernel

MAX_FOLDS = 5
MAX_MOLECULES = 100_000_000
BY_FRAGMENT = -1


@dataclass(frozen=True)
class Folds:
    count: int
    of_sample: tuple[int, ...]
    """The fold in which each sample is held out, or BY_FRAGMENT."""
    seed: int

    @classmethod
    def assign(cls, labels: Sequence[str], donors: Sequence[str], seed: int) -> Folds:
        classes = {
            donor: sorted({label for label, other in zip(labels, donors) if other == donor})
            for donor in sorted(set(donors))
        }
        sizes = Counter(label for labelled in classes.values() for label in labelled)
        count = MAX_FOLDS if max(sizes.values()) == 1 else min(MAX_FOLDS, max(sizes.values()))
        shuffled = [list(classes)[index] for index in np.random.default_rng(seed).permutation(len(classes))]
        held: list[Counter[str]] = [Counter() for _ in range(count)]
        fold_of = {}
        for donor in sorted(shuffled, key=lambda donor: -len(classes[donor])):
            crowding = [(sum(fold[label] / sizes[label] for label in classes[donor]), fold.total()) for fold in held]
            fold_of[donor] = crowding.index(min(crowding))
            held[fold_of[donor]].update(classes[donor])
        divisible = {label for label in sizes if sum(label in fold for fold in held) > 1}
        return cls(
            count, tuple(fold_of[d] if label in divisible else BY_FRAGMENT for label, d in zip(labels, donors)), seed
        )

    def divide(self, reads: Sequence[Reads]) -> Iterator[tuple[list[Reads], list[Reads]]]:
        """For each fold, each sample's molecules that it trains on, and those that it holds out."""
        for fold in range(self.count):
            kept, held = zip(*(self._divided(index, sample, fold) for index, sample in enumerate(reads)))
            yield list(kept), list(held)

    def _divided(self, sample: int, reads: Reads, fold: int) -> tuple[Reads, Reads]:
        """A sample that stays whole is not copied."""
        if self.of_sample[sample] == BY_FRAGMENT:
            held = self.held_out(sample, reads)[fold]
            return reads.with_counts(reads.count - held), reads.with_counts(held)
        nothing = reads.take(np.zeros(0, dtype=int))
        return (nothing, reads) if self.of_sample[sample] == fold else (reads, nothing)

    def held_out(self, sample: int, reads: Reads) -> np.ndarray:
        """[folds, rows]: how many of each row's molecules each fold holds out.

        A molecule's fold depends on its name or, without one, its calls, so it is the same in every pass over a file.
        """
        held = np.zeros((self.count, len(reads)), dtype=np.int32)
        if self.of_sample[sample] != BY_FRAGMENT:
            held[self.of_sample[sample]] = reads.count
            return held
        if reads.count.sum() > MAX_MOLECULES:
            raise MethylumeError(
                f"{reads.source.name} has over {MAX_MOLECULES:,} fragments in the regions, the limit for training."
            )
        if reads.names is not None:
            identity, previous = reads.name_digests(), np.full(len(reads), -1, dtype=np.int32)
        else:
            previous = ragged.previous_alike(identity := reads.pattern_digests())
        _deal(identity, previous, reads.count, self.seed % 2**30 << 32, held)
        return held


@kernel
def _deal(identity: np.ndarray, previous: np.ndarray, count: np.ndarray, salt: int, held: np.ndarray) -> None:
    """Put each molecule in a fold by its identity and its number among copies, which goes on from a `previous` row."""
    copies = np.empty(len(count), dtype=np.int64)
    for row in range(len(count)):
        earlier = copies[previous[row]] if previous[row] >= 0 else 0
        copies[row] = earlier + count[row]
        for copy in range(earlier, copies[row]):
            held[
                ragged.scramble(identity[row] + ragged.scramble(np.uint64(copy + salt))) % np.uint64(len(held)), row
            ] += 1
