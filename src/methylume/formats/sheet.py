"""Sample sheets."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from methylume.errors import MethylumeError, UsageError, suggestion
from methylume.formats import bismark, files, pipes, workbook
from methylume.formats.lanes import Lanes, lanes_of
from methylume.formats.matrix import is_matrix, sample_names
from methylume.formats.recognition import recognise
from methylume.formats.rows import MISSING, TEXT, Rows, find_column, plain
from methylume.formats.table import Table, is_number
from methylume.genome.reads import Reads
from methylume.names import folded, one_spelling
from methylume.options import ReadOptions, StrPath
from methylume.progress import log

MAX_SAMPLES = 100_000
NAMES = {
    "path": ("path", "file", "filepath", "filename", "bam"),
    "label": ("label", "celltype", "ctype", "class", "group"),
    "sample": ("sample", "sampleid", "samplename", "name"),
    "donor": ("donor", "donorid", "patient", "patientid", "subject", "individual"),
    "purity": ("purity", "tumourpurity", "tumorpurity"),
    "chemistry": ("chemistry",),
    "trim": ("trim",),
    "column": ("column",),
}
_HEADER_WORDS = frozenset(NAMES["path"] + NAMES["label"][:1])
_OF_THE_SAMPLE = ("label", "donor", "purity", "chemistry", "trim", "column")
"""What the lanes of one sample must agree in, as they must in the other columns that are `_OF_THE_DRAW`."""
_OF_THE_DRAW = ("role", "time", "timepoint", "visit", "draw")
_CHEMISTRIES = {
    "emseq": "em-seq",
    "5base": "5-base",
    "wgbs": "bisulfite",
    "rrbs": "bisulfite",
    "bisulphite": "bisulfite",
}


@dataclass(frozen=True)
class Sample:
    """One row of a sheet, or the rows that are lanes of one sample."""

    path: StrPath | Reads
    """With `lanes` it is the first of them, and whatever reads it reads them all."""
    label: str = ""
    sample: str = ""
    donor: str = ""
    purity: float | None = None
    """None where it is not given."""
    chemistry: str = ""
    trim: str = ""
    column: str = ""
    """Which sample of a matrix it is."""
    lanes: Sequence[str] = ()
    """The absolute paths of all its files, if it has several. Another `path` puts an end to them."""
    row: int = field(default=0, compare=False)
    """The number of its first row among a sheet's rows of data, or its place in a list, from 1."""
    extra: dict[str, str] = field(default_factory=dict, compare=False)
    """The sheet's columns other than the path and the sample, as they were typed."""

    def __post_init__(self) -> None:
        pooled = self.lanes and not isinstance(self.path, Reads) and str(Path(self.path).absolute()) == self.lanes[0]
        object.__setattr__(self, "lanes", tuple(self.lanes) if pooled else ())
        if pooled:
            object.__setattr__(self, "path", Lanes.of(self.lanes))

    @property
    def name(self) -> str:
        file = self.path.source.name if isinstance(self.path, Reads) else self.path
        return self.sample or self.column or files.sample_name(file)

    @property
    def person(self) -> str:
        """The donor. A row without one is its own."""
        return self.donor or self.name

    @property
    def impure(self) -> bool:
        """Whether the sheet says so."""
        return self.purity is not None and self.purity < 1

    @property
    def paths(self) -> list[Path]:
        """All its files."""
        return [] if isinstance(self.path, Reads) else [Path(lane) for lane in lanes_of(self.path)]

    @property
    def bytes(self) -> int:
        """The size of its files, or 0 if it has none."""
        return sum(path.stat().st_size for path in self.paths if files.is_file(path))

    def options(self, given: ReadOptions) -> ReadOptions:
        """The given options, with whatever this row sets."""
        stated: dict[str, Any] = {name: value for name in ("chemistry", "trim") if (value := getattr(self, name))}
        return replace(given, **stated)


type Samples = StrPath | pd.DataFrame | Sequence[Sample]
type Input = StrPath | Reads | Sample


def is_sheet(path: StrPath) -> bool:
    """Whether a file lists files, by its header or by what its first cells name."""
    try:
        if recognise(files.existing(path)):
            return False
        if workbook.is_workbook(Path(path)):
            return not _is_usable_matrix(path)
        table = _open(path)
    except MethylumeError, OSError:
        return False
    return table.find(*NAMES["path"]) is not None or any(_names_file(table.path, [], row) for row in table.head)


def _is_usable_matrix(path: StrPath) -> bool:
    """What is wrong with a file is said when it is read. It then fails on its own, and the others go on."""
    try:
        return is_matrix(path) and bool(sample_names(path))
    except MethylumeError, OSError:
        return False


def read_samples(samples: Samples, labelled: bool) -> list[Sample]:
    """Samples from a sheet, a table with a sheet's columns, or a list. References are `labelled` and must exist."""
    if isinstance(samples, pd.DataFrame):
        listed = _read_frame(samples, labelled)
    elif isinstance(samples, str | os.PathLike):
        listed = (
            _read_sheet(samples, labelled)
            if is_sheet(samples) or not is_matrix(samples)
            else _of_matrix(samples, labelled)
        )
    else:
        listed = [replace(sample, row=sample.row or place) for place, sample in enumerate(samples, 1)]
    if not listed:
        raise UsageError("no samples were given.")
    listed = [column for sample in listed for column in _columns_of(sample)]
    labels, donors = (one_spelling([str(getattr(sample, name)) for sample in listed]) for name in ("label", "donor"))
    listed = _pooled(
        [replace(sample, label=label, donor=donor) for sample, label, donor in zip(listed, labels, donors)]
    )
    for sample in listed:
        if labelled and (sample.label.lower() in MISSING or not (sample.purity is None or 0 < sample.purity <= 1)):
            raise UsageError(f"the reference '{sample.name}' needs a label, and a purity above 0 and at most 1.")
    _require_distinct(listed)
    return listed


def list_samples(samples: Input | Sequence[Input] | pd.DataFrame) -> list[Sample]:
    """Samples to score, from any mix of read files, sheets and reads in memory."""
    if isinstance(samples, pd.DataFrame):
        return read_samples(samples, labelled=False)
    listed: list[Sample] = []
    of_sheets: list[Sample] = []
    for number, item in enumerate([samples] if isinstance(samples, str | os.PathLike | Reads | Sample) else samples, 1):
        if isinstance(item, Sample):
            listed.append(replace(item, row=item.row or number))
        elif isinstance(item, Reads):
            listed.append(Sample(item, sample=f"sample{number}" if item.source.format == "memory" else "", row=number))
        elif is_sheet(item):
            of_sheets += (rows := read_samples(item, labelled=False))
            listed += rows
        else:
            listed.append(Sample(item, row=number))
    _require_distinct(of_sheets)  # two sheets may use one name for two people
    return read_samples(listed, labelled=False)


def _columns_of(sample: Sample) -> list[Sample]:
    """A matrix stands for all its samples, unless the row names one."""
    if sample.column or not sample.paths or not _is_usable_matrix(sample.paths[0]):
        return [sample]
    names = sample_names(sample.paths[0])
    if len(names) == 1:
        return [replace(sample, column=names[0])]
    if sample.sample:
        return [replace(sample, column=sample.sample)]
    return [replace(sample, column=name) for name in names]


def _require_distinct(samples: Iterable[Sample]) -> None:
    for name, times in Counter(sample.name for sample in samples).items():
        if times > 1:
            raise MethylumeError(
                f"{times} samples are named '{name}'. In the column 'sample' of one sheet, name them apart, or give "
                "them one name if they are lanes of one sample."
            )


def _pooled(samples: list[Sample]) -> list[Sample]:
    """Rows that state the same name are lanes. Files that only happen to have the same name may be anybody's."""
    lanes: dict[object, list[Sample]] = defaultdict(list)
    for place, sample in enumerate(samples):
        run = bismark.run_of(sample.paths[0]) if sample.paths else None
        lanes[sample.sample or run or place].append(sample)
    return [
        rows[0] if len(rows) == 1 else _one_sample(rows, getattr(key, "name", str(key))) for key, rows in lanes.items()
    ]


def _one_sample(lanes: list[Sample], name: str) -> Sample:
    def conflict(what: str, values: Iterable[object]) -> MethylumeError:
        return MethylumeError(
            f"{len(lanes)} samples are named '{name}', which makes them lanes of one, but they differ in their "
            f"{what}: {', '.join(map(str, values))}. Name them apart in the sheet's 'sample' column."
        )

    agreed: dict[str, Any] = {}
    for column in _OF_THE_SAMPLE:
        if len(stated := [*dict.fromkeys(value for lane in lanes if (value := getattr(lane, column)))]) > 1:
            raise conflict(column, stated)
        agreed |= {column: stated[0]} if stated else {}
    extra = {}
    for title in lanes[0].extra:
        typed: dict[str, str] = {}
        for cell in filter(None, (lane.extra.get(title) for lane in lanes)):
            typed.setdefault(folded(cell), cell)
        if len(typed) > 1 and plain(title) in _OF_THE_DRAW:
            raise conflict(title, typed.values())
        extra[title] = ", ".join(typed.values())
    first = replace(lanes[0], sample=name, extra=extra, **agreed)
    if in_memory := [lane.path for lane in lanes if isinstance(lane.path, Reads)]:
        if len(in_memory) < len(lanes) or len({reads.source.axis for reads in in_memory}) > 1:
            raise conflict("kind", ["files", "reads in memory", "numbered CpGs"])
        return replace(first, path=Reads.concatenate(in_memory))
    paths = [path.absolute() for lane in lanes for path in lane.paths]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise MethylumeError(f"{len(lanes)} samples are named '{name}', and one file is listed twice among them.")
    log.info("%s: pooling %d files as its lanes.", name, len(paths))
    return replace(first, lanes=list(map(str, paths)))


def _folder_of(sheet: Path) -> Path:
    return Path() if pipes.is_saved_pipe(sheet) else sheet.parent


def _resolve(cell: str, folder: Path) -> Path:
    path = folder / Path(cell).expanduser() if cell.startswith("~/") else folder / cell
    return path if files.is_file(path) or "\\" not in cell else folder / cell.replace("\\", "/")


def _names_file(sheet: Path, header: list[str], cells: list[str]) -> bool:
    """Whether a line lists a file. A `#` before the path itself comments it out, unless a file is named so."""
    column = find_column(header, NAMES["path"]) or 0
    if not (cell := "".join(cells[column : column + 1])) or cell == sheet.name:
        return False
    if files.is_file(_resolve(cell, _folder_of(sheet))):
        return True
    if column > 0 and re.match(r"#\S", cells[0]) and " " not in cell and not is_number(cell):
        return True
    return files.has_format_suffix(cell) and not cell.startswith("#") and (column > 0 or " " not in cell)


def _open(path: StrPath) -> Table:
    is_data = partial(_names_file, Path(path))
    table = Table(path, _HEADER_WORDS, is_data)
    if table.separator != "\t":
        # In a bare list of files, spaces and commas are parts of their names.
        split = [line.strip() for line in table.lines if table.separator in line.strip()]
        there = any(files.is_file(_resolve(line, _folder_of(table.path))) for line in split)
        if there or (not table.header and split and all(map(files.has_format_suffix, split))):
            return Table(path, _HEADER_WORDS, is_data, separator="\t")
    return table


def _read_sheet(path: StrPath, labelled: bool) -> list[Sample]:
    if format := recognise(files.existing(path)):
        raise MethylumeError(f"{path} is a read file ({format}), and a sheet that lists such files is needed here.")
    table = _open(path)
    if not table.header and (table.width > 2 or (labelled and table.width < 2)):
        raise MethylumeError(
            f"{table.path} is not a sample sheet: it needs a header with 'path' and 'label', or just those two columns."
        )
    rows = table.read(MAX_SAMPLES)
    rows = replace(rows, header=table.header or ["path", "label"][: table.width])
    cells = rows.text(rows.column(*NAMES["path"])).to_pylist()
    return _samples(rows, [_resolve(cell, _folder_of(table.path)) for cell in cells], labelled)


def _of_matrix(path: StrPath, labelled: bool) -> list[Sample]:
    """In place of a sheet. A reference's label is its name less any number at its end, as in liver-2."""
    names = sample_names(path)
    labels = [re.sub(r"(?<=.)[-_. ]\d+$", "", name) if labelled else "" for name in names]
    return [Sample(path, label, column=name, row=row) for row, (name, label) in enumerate(zip(names, labels), 1)]


def _read_frame(frame: pd.DataFrame, labelled: bool) -> list[Sample]:
    """As a sheet in the current folder. Its paths may be `Reads`."""
    if len(frame) > MAX_SAMPLES:
        raise UsageError(f"the table of samples has over {MAX_SAMPLES:,} rows.")
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    header = [str(title).strip() for title in frame.columns]
    if (path := find_column(header, NAMES["path"])) is None:
        raise UsageError("a table of samples needs a 'path' column.")
    columns = {number: pa.array(map(_as_typed, frame.iloc[:, number]), TEXT) for number in range(len(header))}
    filled = frame.notna().any(axis=1).to_numpy()
    rows = Rows("the table of samples", header, columns, np.arange(1, len(frame) + 1)).where(filled)
    given = zip(frame.iloc[filled, path], rows.text(path).to_pylist())
    return _samples(
        rows, [item if isinstance(item, Reads) else _resolve(cell, Path()) for item, cell in given], labelled
    )


def _as_typed(value: object) -> str:
    if isinstance(value, Reads):
        return value.source.name
    if isinstance(value, float) and value.is_integer():  # a column of whole numbers with a gap
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).removesuffix(" 00:00:00")


def _samples(rows: Rows, paths: list[Path | Reads], labelled: bool) -> list[Sample]:
    columns = _columns(rows, labelled)
    typed = {number: rows.text(number).to_pylist() for number in rows.columns}
    cells: dict[str, list[Any]] = {}
    for name, column in columns.items():
        cells[name] = ["" if cell.lower() in MISSING else cell for cell in typed[column]]
    for name in cells.keys() & {"chemistry", "trim"}:
        cells[name] = [_CHEMISTRIES.get(cell.lower(), cell.lower()) for cell in cells[name]]
    if "purity" in columns:
        cells["purity"] = _purities(rows, columns["purity"])
    others = {
        title if title not in rows.header[:number] else f"{title} ({number + 1})": typed[number]
        for number, title in enumerate(rows.header)
        if title and number not in (columns["path"], columns.get("sample"))
    }
    samples, seen = [], set()
    for row, path in enumerate(paths):
        given: dict[str, Any] = {name: values[row] for name, values in cells.items()}
        for name in ("path", "label") if labelled else ("path",):
            if not given[name]:
                raise rows.error(row, f"the {name} is missing.")
        if typed[0][row].startswith("#") and columns["path"]:
            advice = "starts with # but lists a file. To leave that out, delete the row"
            if columns.get("label") == 0:
                raise rows.error(row, f"the row {advice}.")
            log.info("%s: the row of '%s' is read. It %s.", rows.path, typed[0][row], advice)
        if labelled and isinstance(path, Path):
            if not files.is_file(path):
                raise rows.error(row, files.why_absent(path, f"no file '{given['path']}' beside the sheet."))
            if (identity := (path.resolve(), given.get("column"))) in seen:
                raise rows.error(row, f"'{given['path']}' is listed twice.")
            seen.add(identity)
        extra = {title: values[row] for title, values in others.items()}
        samples.append(replace(Sample(**given), path=path, row=row + 1, extra=extra))
        try:
            samples[-1].options(ReadOptions())
        except UsageError as error:
            raise rows.error(row, str(error)) from error
    return samples


def _columns(rows: Rows, labelled: bool) -> dict[str, int]:
    if labelled:
        rows.column(*NAMES["label"])
    columns = {name: column for name, names in NAMES.items() if (column := rows.find(*names)) is not None}
    absent = [name for name in ("donor", "purity", "chemistry") if name not in columns]
    used = {plain(rows.header[column]): column for column in columns.values()}
    for column, title in enumerate(rows.header):
        if plain(title) in used:
            if not rows.text(column).equals(rows.text(used[plain(title)])):
                raise MethylumeError(f"{rows.path} has two columns titled '{title}', and they differ. Rename one.")
        elif meant := suggestion(title.lower(), absent, closeness=0.79):
            raise MethylumeError(f"{rows.path} has a column '{title}'.{meant} Rename it either way.")
    return columns


def _purities(rows: Rows, column: int) -> list[float | None]:
    values = rows.shares(column)
    rows.require(~((values <= 0) | (values > 1)), column, "is not a purity; write 0.6 or 60%")
    return [None if np.isnan(value) else value for value in values.tolist()]
