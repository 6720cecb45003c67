"""A learner's progress, and the letter to ask for next."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import NonNegativeInt

from datakit.runtime.files import write_json
from datakit.runtime.formats import parse_stored
from datakit.runtime.settings import Settings

_TURNS_AFTER_A_MISS = 2


class LetterProgress(Settings):
    """`streak` counts the latest tries without a mistake, and `due` is the turn to ask again."""

    tries: NonNegativeInt = 0
    right: NonNegativeInt = 0
    streak: NonNegativeInt = 0
    due: NonNegativeInt = 0


class Progress(Settings):
    """Each letter that was tried, and how many turns there have been."""

    format: Literal[1] = 1
    turn: NonNegativeInt = 0
    letters: dict[str, LetterProgress] = {}

    @classmethod
    def read(cls, file: Path) -> Self:
        if not file.exists():
            return cls()
        cause = "This is not a file of progress"
        remedy = "Delete it to start afresh, or name another with --progress."
        return parse_stored(cls, file.read_bytes(), file=file, cause=cause, remedy=remedy)

    def write(self, file: Path) -> None:
        write_json(file, self.model_dump())

    def after(self, letter: str, *, is_right: bool, alphabet_size: int) -> Self:
        """Record a turn. Each success in a row puts a letter off for one more round."""
        old, turn = self.letters.get(letter, LetterProgress()), self.turn + 1
        streak = old.streak + 1 if is_right else 0
        due = turn + (streak * alphabet_size if is_right else _TURNS_AFTER_A_MISS)
        new = LetterProgress(
            tries=old.tries + 1, right=old.right + is_right, streak=streak, due=due
        )
        return self.model_copy(update={"turn": turn, "letters": self.letters | {letter: new}})

    def next_letter(self, alphabet: Sequence[str]) -> str:
        """Choose a letter that is due, or else a new one, or else the one that is due soonest."""
        new = [letter for letter in alphabet if letter not in self.letters]
        due = {letter: self.letters[letter].due for letter in alphabet if letter in self.letters}
        # Every third turn goes to a new letter, so that hard ones cannot block the rest.
        if new and (self.turn % 3 == 2 or all(turn > self.turn for turn in due.values())):
            return new[0]
        return min(due, key=due.__getitem__)
