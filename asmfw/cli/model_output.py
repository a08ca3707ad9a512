"""The model file that `train`, `update` and `import` write, with the table beside it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from asmfw.errors import AsmfwError
from asmfw.io.ownership import writing
from asmfw.model.model import Model
from asmfw.model.model_file import table_path


def writing_model(
    path: Path, command: str, ids: Iterable[str], inputs: Sequence[Path], *, overwrite: bool
) -> AbstractContextManager[Path]:
    """`command` is "train" or "import", and `ids` are those of the new model's cases."""
    table = table_path(path)

    def is_earlier_model(name: str) -> bool:
        """Release 0.1 wrote no record and no table, but its models name their cases."""
        try:
            earlier = Model.load(path)
        except AsmfwError:
            return False
        known, new = {case.id for it in earlier.members.values() for case in it.training}, set(ids)
        is_alike = (earlier.recipe is None) == (command == "import")
        return is_alike and not table.exists() and (known <= new if known else not new)

    return writing(
        path,
        command,
        [path.name, table.name],
        is_file=True,
        inputs=inputs,
        overwrite=overwrite,
        recognise=is_earlier_model,
    )
