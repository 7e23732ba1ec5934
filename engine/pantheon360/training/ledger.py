"""Writing a dataset's folder, with a record of each clip, so that a stopped job goes on where it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pantheon360.errors import UserError
from pantheon360.files import foreign, inside, locked_folder, partial_of, write_whole
from pantheon360.media import transforms
from pantheon360.training.curation import Curation
from pantheon360.training.pairs import DATASET_FILE, DATASET_KEY, PAIRS, Listing, Verdict, read_listing

RECORDS, SCRATCH = ".pantheon360-records", ".pantheon360-scratch"
RETRIED = "broken"  # a crash or an unreadable file may not happen again


class Ledger:
    """Clips go by a name that is also their pair's folder."""

    def __init__(self, folder: Path, curation: Curation) -> None:
        self.folder, self.listing = folder, Listing(curation=curation)
        self.records, self.scratch = inside(folder, RECORDS), inside(folder, SCRATCH)

    def pair(self, name: str) -> Path:
        return inside(self.folder, f"{PAIRS}/{name}")

    def verdict(self, name: str) -> Verdict | None:
        file = self.records / f"{name}.json"
        return transforms.parse(file, transforms.read_json(file), Verdict) if file.exists() else None

    def is_settled(self, name: str) -> bool:
        verdict = self.verdict(name)
        if verdict is None and self.pair(name).exists():
            raise foreign(self.pair(name))
        return verdict is not None and (self.pair(name).is_dir() or verdict.filter not in ("", RETRIED))

    def record(self, name: str, verdict: Verdict) -> None:
        write_whole(self.records / f"{name}.json", verdict.model_dump_json().encode())

    def forget(self, name: str) -> None:
        if self.pair(name).exists():
            shutil.rmtree(partial_of(self.pair(name)), ignore_errors=True)
            self.pair(name).replace(partial_of(self.pair(name)))  # so that half a pair never has a pair's name
        shutil.rmtree(partial_of(self.pair(name)), ignore_errors=True)
        (self.records / f"{name}.json").unlink(missing_ok=True)

    def names(self) -> list[str]:
        return sorted(file.stem for file in self.records.glob("[!.]*.json"))

    def clear(self, earlier: Curation) -> None:
        self.write(Listing(curation=earlier, pairs={}))
        for name in self.names():
            self.forget(name)

    def write(self, listing: Listing) -> None:
        write_whole(self.folder / DATASET_FILE, listing.model_dump_json(indent=1).encode())

    def finish(self) -> Listing:
        """List every clip on record, also those of earlier jobs."""
        verdicts = {name: verdict for name in self.names() if (verdict := self.verdict(name))}
        for name in verdicts:
            shutil.rmtree(partial_of(self.pair(name)), ignore_errors=True)
        self.listing.pairs = {name: each.clip for name, each in verdicts.items() if self.pair(name).is_dir()}
        self.listing.rejected = [
            each for name, each in verdicts.items() if each.filter and not self.pair(name).is_dir()
        ]
        self.write(self.listing)
        return self.listing


@contextmanager
def writing_dataset(folder: Path, curation: Curation, overwrite: bool) -> Iterator[Ledger]:
    """Claim `folder`. Pairs of the same `curation` are kept; with `overwrite`, only those of an unfinished job."""
    if folder.is_file():
        raise UserError(f"{folder}: is a file, but a dataset is a folder. Choose another output.")
    with locked_folder(folder):
        ledger = Ledger(folder, curation)
        if transforms.has_key(folder / DATASET_FILE, DATASET_KEY):
            earlier = read_listing(folder)
            if earlier.curation == curation and (earlier.pairs is None or not overwrite):
                ledger.listing = earlier  # which stays true while pairs are added
            elif overwrite:
                ledger.clear(earlier.curation)
            else:
                raise UserError(f"{folder}: was made with other options. Pass --overwrite, or choose another output.")
        else:
            for name in (DATASET_FILE, PAIRS, RECORDS, SCRATCH):
                if os.path.lexists(folder / name):
                    raise foreign(folder / name)
        ledger.write(ledger.listing)
        ledger.scratch.mkdir(exist_ok=True)
        try:
            yield ledger
        finally:
            shutil.rmtree(ledger.scratch, ignore_errors=True)
