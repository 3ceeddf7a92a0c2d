"""Models of several formulas: one for each target, or for each class."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.formula.text import write_name
from gepkit.model import model_file
from gepkit.model.evidence import ClassEvidence
from gepkit.model.front import decode_front
from gepkit.model.model import Model
from gepkit.model.model_file import CustomFunctions, Record, check_field, get_field
from gepkit.model.splitting import HeldRows
from gepkit.utils.files import FilePath


class Bundle:
    """Formulas of the same inputs."""

    _file_kind, _first_index, _left_side = "targets", 0, "{}"

    def __init__(self, members: Sequence[Model], labels: Sequence[Any]) -> None:
        if len({member.inputs for member in members}) != 1:
            raise ValueError("members must be one or more models with the same inputs.")
        self.members = list(members)
        """A `Model` for each formula."""
        self.labels = list(labels)
        """The target or the class that each of `members` is for."""
        self.inputs, self.ranges = members[0].inputs, members[0].ranges
        used = {name for member in members for name in member.variables}
        self.variables = [name for name in self.inputs if name in used]
        """The inputs that any formula uses, in the order of `inputs`."""

    @property
    def size(self) -> int:
        """The number of functions, variables and numbers in all of the formulas."""
        return sum(member.size for member in self.members)

    def to_code(self, language: str, name: str = "model") -> str:
        """Write a function of all the `variables` for each formula, such as `model_setosa`.

        A comment maps each function to its target or class, and explains how to use them. If any
        label cannot be part of an identifier, all functions are numbered instead.
        """
        from gepkit.export import get_language_key, write_source
        from gepkit.export.language import UsageNotes

        if get_language_key(language) == "latex":
            return self.to_latex()
        names = [f"{name}_{suffix}" for suffix in self._make_name_suffixes()]
        formulas = {n: member.formula for n, member in zip(names, self.members, strict=True)}
        labels = dict(zip(names, map(str, self.labels), strict=True))
        usage, other_labels = self._describe_usage()
        notes = UsageNotes(name, usage, labels | other_labels)
        return write_source(formulas, self.variables, language, notes)

    def to_latex(self) -> str:
        """Return an equation for each formula, aligned for math mode with amsmath."""
        from gepkit.export import latex

        sides = (self._left_side.format(latex.write_name(str(label))) for label in self.labels)
        pairs = zip(sides, self.members, strict=True)
        equations = " \\\\\n".join(f"{side} &= {member.to_latex()}" for side, member in pairs)
        return f"\\begin{{aligned}}\n{equations}\n\\end{{aligned}}"

    def _make_name_suffixes(self) -> list[str]:
        names = [re.sub(r"\s*\[.*\]$", "", str(label)).replace(" ", "_") for label in self.labels]
        are_valid = all(re.fullmatch("[A-Za-z0-9]{1,12}(_[A-Za-z0-9]{1,12})?", n) for n in names)
        if are_valid and len({name.lower() for name in names}) == len(names):
            return names
        return [str(self._first_index + index) for index in range(len(names))]

    def _describe_usage(self) -> tuple[list[str], dict[str, str]]:
        """Return the comment lines of exported code, and any further labels that they refer to."""
        return ["Each formula computes one target.", "All take the same arguments."], {}

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, with each formula's front. `Model.load` reads it."""
        model_file.save_model(path, self._file_kind, self._encode_record())

    def _encode_record(self) -> Record:
        return {"members": [member._encode_record() for member in self.members]}

    def _select_by_size(self, size: int) -> Bundle:
        if size != self.size:
            raise ValueError("it has a front for each class or target, so a size is ambiguous")
        return self

    def __repr__(self) -> str:
        return str(self)


class MultiModel(Bundle):
    """A formula for each of several targets. Index it by a target's name or position."""

    def __init__(self, members: Sequence[Model]) -> None:
        self.targets = [member.target or f"y{index}" for index, member in enumerate(members)]
        super().__init__(members, self.targets)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Compute a column for each target."""
        return np.column_stack([member.predict(X) for member in self.members])

    def __getitem__(self, target: int | str) -> Model:
        return self.members[self.targets.index(target) if isinstance(target, str) else target]

    def __len__(self) -> int:
        return len(self.members)

    def __str__(self) -> str:
        pairs = zip(self.targets, self.members, strict=True)
        return "\n".join(f"{write_name(target)} = {member}" for target, member in pairs)


class ClassModel(Bundle):
    """For each class, a formula for its log-odds against the rest. The highest is predicted.

    With two classes only the second has a formula, and the first's log-odds are its negation.
    """

    _file_kind, _left_side = "classes", r"\operatorname{{logit}} P\left({}\right)"

    def __init__(self, classes: Any, members: Sequence[Model]) -> None:
        if len(classes) < 2 or len(members) != (len(classes) if len(classes) > 2 else 1):
            raise ValueError(
                f"Got {len(classes)} classes and {len(members)} members. Two classes take one "
                "formula, and more take one each."
            )
        if len(set(map(str, classes))) < len(classes):
            raise ValueError(f"classes must not have the same name twice: {classes!r:.200}.")
        self.classes, self.target = np.asarray(classes), members[0].target
        self._first_index = len(classes) - len(members)
        super().__init__(members, self.classes.tolist()[self._first_index :])
        self.scores = dict(zip(self.labels, members, strict=True))
        """The formula of each class that has one."""
        self.held_rows: HeldRows | None = getattr(members[0], "held_rows", None)
        self.evidence: ClassEvidence | None = None
        """Its accuracy on held-out rows, if there were any."""

    def cautions(self) -> list[str]:
        """Return a warning for each weakness that the held-out rows reveal."""
        row_count = self.held_rows.held_out_count if self.held_rows else 0
        return self.evidence.list_warnings(row_count) if self.evidence and row_count else []

    def get_class_indices(self, labels: Any) -> NDArray[np.intp]:
        """Return each label's index in `classes`, matched by its text, or -1 if it is unknown."""
        indices = {str(label): index for index, label in enumerate(self.classes.tolist())}
        texts = map(str, labels.tolist() if isinstance(labels, np.ndarray) else labels)
        return np.array([indices.get(text, -1) for text in texts], np.intp)

    def winners(self, X: Any) -> NDArray[np.intp]:
        """Return the index of each row's most probable class, or -1 if a formula is undefined."""
        best, *others = self.log_odds(X).T
        indices = np.zeros(len(best), np.intp)
        for index, score in enumerate(others, 1):  # `argmax` is slow over so few columns.
            np.maximum(indices, index * (score > best), out=indices)
            np.maximum(best, score, out=best)
        indices[np.isnan(best)] = -1
        return indices

    def is_correct(self, X: Any, labels: Any) -> NDArray[np.bool_]:
        """Mark the correctly classified rows. A row with an undefined score is incorrect."""
        winners = self.winners(X)
        is_correct: NDArray[np.bool_] = (winners == self.get_class_indices(labels)) & (winners >= 0)
        return is_correct

    def _describe_usage(self) -> tuple[list[str], dict[str, str]]:
        if len(self.members) == 1:
            return [
                "The formula gives a score: the log-odds of the class that is named below.",
                "Above 0 that class wins, with the probability p = 1/(1 + exp(-score)).",
                "Otherwise the other class wins, with the probability 1 - p.",
            ], {"the other class": str(self.classes[0])}
        return [
            "Each formula gives a score: the log-odds of one class. The highest wins.",
            "For the probabilities, take p = 1/(1 + exp(-score)) of each class,",
            "and divide each p by the sum of them all.",
        ], {}

    def _encode_record(self) -> Record:
        # Each label is stored with its type, because every JSON number is read as a float.
        classes = [(type(label).__name__, str(label)) for label in self.classes.tolist()]
        fields = model_file.drop_empty_fields(classes=classes, held_out_accuracy=self.evidence)
        return super()._encode_record() | fields

    def _select_by_size(self, size: int) -> Bundle:
        if len(self.members) == 1 and size != self.size:
            return ClassModel(self.classes, [self.members[0]._select_by_size(size)])
        return super()._select_by_size(size)

    def log_odds(self, X: Any) -> NDArray[np.float64]:
        """Compute a column for each class."""
        columns = [member.predict(X) for member in self.members]
        return np.array(columns if len(columns) > 1 else [-columns[0], columns[0]]).T

    @np.errstate(all="ignore")
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Turn log-odds into probabilities, scaled to a sum of 1. NaN marks an undefined row."""
        # 1/(1 + exp(-score)), times a factor for each row that keeps its maximum from underflowing.
        scores = self.log_odds(X).T
        shift = np.minimum(scores.max(axis=0), 0)
        probabilities: NDArray[np.float64] = np.subtract(shift, scores, out=scores)
        np.exp(probabilities, out=probabilities)
        probabilities += np.exp(shift, out=shift)
        np.reciprocal(probabilities, out=probabilities)
        probabilities /= probabilities.sum(axis=0)
        return probabilities.T

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        winners = self.winners(X)
        if (is_undefined := winners < 0).any():
            raise ValueError(
                f"A formula is undefined on row {is_undefined.argmax()}, which lies too far from "
                "the fitted ones. predict_proba gives NaN for such rows."
            )
        classes: NDArray[Any] = self.classes[winners]
        return classes

    def __str__(self) -> str:
        return "\n".join(
            f"log-odds of {write_name(label) if isinstance(label, str) else label} = {score}"
            for label, score in self.scores.items()
        )


def list_members(model: Any) -> list[Any]:
    """List the formulas of a bundle, or wrap a single model in a list."""
    return model.members if isinstance(model, Bundle) else [model]


def _decode_targets(record: Record, functions: CustomFunctions) -> MultiModel:
    return MultiModel([decode_front(member, functions) for member in record["members"]])


def _decode_classes(record: Record, functions: CustomFunctions) -> ClassModel:
    labels = [*map(_decode_label, get_field(record, "classes", list[list[str]]))]
    model = ClassModel(labels, [decode_front(member, functions) for member in record["members"]])
    if model.held_rows:
        model.evidence = get_field(record, "held_out_accuracy", ClassEvidence, None)
    return model


def _decode_label(entry: list[str]) -> Any:
    check_field(len(entry) == 2, "classes", "pairs [type, text]", entry)
    parsers: dict[str, Any] = {"bool": lambda text: text == "True", "int": int, "float": float}
    return parsers.get(entry[0], str)(entry[1])


model_file.DECODERS.update(targets=_decode_targets, classes=_decode_classes)
