"""Public corpora and users' files as checked rows. `docs/data.md` describes the formats."""

from pathlib import Path

from kmine.data.corpora import export
from kmine.data.loading import Corpus, load
from kmine.data.rows import read_knowledge, read_rows
from kmine.data.schema import DataError, Task
from kmine.data.sentences import read_clauses, read_documents

SAMPLE = Path(__file__).parent / "sample"  # small and model-written: `dialogue` and `classification`

__all__ = [
    "SAMPLE",
    "Corpus",
    "DataError",
    "Task",
    "export",
    "load",
    "read_clauses",
    "read_documents",
    "read_knowledge",
    "read_rows",
]
